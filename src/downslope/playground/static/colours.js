// Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes and dashes differ too.

export const INK = "#1c2430";
export const FAINT = "#566170";
export const LINE = "#d3d9e0";

const ORANGE = [230, 140, 0];
const BLUE = [0, 114, 178];
export const CLASSES = [ORANGE, BLUE, [0, 158, 115], [204, 121, 167], [70, 70, 70], [86, 180, 233]];

export const RACERS = [
  { colour: INK, dashes: [] },
  { colour: "#d55e00", dashes: [7, 3] },
  { colour: "#009e73", dashes: [2, 3] },
  { colour: "#b8569b", dashes: [9, 3, 2, 3] },
];

export const css = ([red, green, blue], alpha = 1) => `rgb(${red} ${green} ${blue} / ${alpha})`;

/** A colour thinned with white, from none of it at 0 to all of it at 1. */
export const tint = (colour, strength) => colour.map((channel) => Math.round(255 + strength * (channel - 255)));

export const ofSign = (value) => (value < 0 ? ORANGE : BLUE);

/** Orange at −1, white at 0 and blue at 1. */
export const signed = (value) => tint(ofSign(value), Math.min(1, Math.abs(value)) || 0);
