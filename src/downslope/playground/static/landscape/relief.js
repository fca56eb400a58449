// A landscape's heights as a contour map.

import { toCanvas } from "../canvas.js";

const [LOWEST, HIGHEST] = [[166, 200, 226], [253, 253, 250]];
const images = new Map(); // by formula

export function reliefImage(scene, width, height) {
  const image = images.get(scene.formula);
  if (image?.width !== width || image.height !== height) {
    images.set(scene.formula, paint(bands(scene, width, height), scene.levels.length, width, height));
  }
  return images.get(scene.formula);
}

/** For each pixel, the number of contour levels below it. */
function bands({ heights, levels, side }, width, height) {
  const found = new Uint8Array(width * height);
  const inGrid = (pixel, size) => Math.min(side - 1.001, Math.max(0, ((pixel + 0.5) / size) * side - 0.5));
  let band = 0;
  for (let y = 0; y < height; y++) {
    const v = inGrid(y, height);
    for (let x = 0; x < width; x++) {
      const u = inGrid(x, width);
      const [corner, across, down] = [(v | 0) * side + (u | 0), u - (u | 0), v - (v | 0)];
      const upper = heights[corner] + across * (heights[corner + 1] - heights[corner]);
      const lower = heights[corner + side] + across * (heights[corner + side + 1] - heights[corner + side]);
      const value = upper + down * (lower - upper);
      while (band < levels.length && levels[band] < value) band++;
      while (band > 0 && levels[band - 1] >= value) band--;
      found[y * width + x] = band;
    }
  }
  return found;
}

function paint(band, nLevels, width, height) {
  const image = new ImageData(width, height);
  for (let i = 0; i < band.length; i++) {
    const isEdge = (i % width > 0 && band[i] !== band[i - 1]) || (i >= width && band[i] !== band[i - width]);
    for (let channel = 0; channel < 3; channel++) {
      const shade = LOWEST[channel] + (band[i] / nLevels) * (HIGHEST[channel] - LOWEST[channel]);
      image.data[4 * i + channel] = isEdge ? 0.88 * shade : shade;
    }
    image.data[4 * i + 3] = 255;
  }
  return toCanvas(image);
}
