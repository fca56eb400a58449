"""A maze on a grid, read from a text map."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.rl.envs.canvas import BLUE, GREEN, GREY, INK, Canvas
from downslope.rl.envs.environment import Environment

MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)  # up, right, down and left, in (rows, columns)
WALL, CUT_OFF = -1, -2  # in the table of distances
EXAMPLE = """
S..#.....
.#.#.###.
.#...#...
.#####.#.
...#...#.
##.#.###.
...#.#...
.###.#.##
.....#..G
"""


def reset(state: Array, noise: Array, maze: Any) -> None:
    state[0] = maze.start


def step(state: Array, action: int, noise: Array, maze: Any) -> tuple[float, bool]:
    height, width = maze.distances.shape
    row, column = int(state[0]) // width, int(state[0]) % width
    to_row, to_column = row + MOVES[action][0], column + MOVES[action][1]
    is_inside = 0 <= row < height and 0 <= to_row < height and 0 <= to_column < width
    if not is_inside or maze.distances[to_row, to_column] == WALL:
        return -5.0, True
    state[0] = to_row * width + to_column
    distance = maze.distances[to_row, to_column]
    return 1.0 if distance < maze.distances[row, column] else -1.0, distance == 0


def draw(state: Array, maze: Any) -> Array:
    height, width = maze.distances.shape
    side = max(2, 360 // max(height, width))
    canvas = Canvas((side * width, side * height), left=0, right=width, bottom=-height)
    for (row, column), distance in np.ndenumerate(maze.distances):
        colour = {WALL: INK, 0: GREEN}.get(distance, GREY if row * width + column == maze.start else None)
        if colour:
            canvas.box(column, -row - 1, column + 1, -row, colour)
    row, column = divmod(int(state[0]), width)
    canvas.disc(column + 0.5, -row - 0.5, 0.33, BLUE)
    return canvas.pixels()


class Maze(Environment):
    """The agent sees its cell, numbered row by row, and moves up (0), right (1), down (2) or left (3).

    A step pays 1 if it shortens the way to the goal and −1 if not. Hitting a wall or the edge pays −5 and ends the
    episode. In the map, `#` is a wall, `.` or a space is free, `S` is the start and `G` a goal.
    """

    name = "downslope/Maze-v0"
    metadata = {**Environment.metadata, "render_fps": 5}  # noqa: RUF012

    def __init__(self, text: str = EXAMPLE, *, max_steps: int | None = None, render_mode: str | None = None) -> None:
        grid = _parse(text)
        self.rows = ["".join(row) for row in grid]
        self.distances = _distances(grid)
        """For each cell, the steps to the nearest goal; negative for a wall or where there is no way."""
        start = int(np.argmax(grid == "S"))
        self.shortest = self.length_threshold = int(self.distances.flat[start])
        """The steps in a shortest path. A detour earns the same return, so the threshold alone would not do."""
        if self.shortest < 0:
            raise InputError("The maze has no way from S to G.")
        super().__init__(
            reset,
            step,
            n_state=1,
            n_actions=4,
            observation_space=spaces.Discrete(grid.size),
            draw=draw,
            settings={"distances": self.distances, "start": start},
            n_noise=0,
            max_steps=2 * grid.size if max_steps is None else max_steps,
            reward_threshold=self.shortest,
            render_mode=render_mode,
        )

    @classmethod
    def read(cls, path: PathLike, **options: Any) -> Self:
        """The maze in a text file."""
        from charset_normalizer import from_bytes

        try:
            text = from_bytes(Path(path).read_bytes(), threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
            if text is None:
                raise InputError("It is not a text file.")
            return cls(str(text), **options)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
        except InputError as error:
            raise InputError(f"Cannot use {path}. {error}") from None

    @classmethod
    def random(cls, height: int = 9, width: int = 9, *, walls: float = 0.3, seed: int = 0, **options: Any) -> Self:
        """From the top left to the bottom right, with walls in up to this share of the cells, and always a way."""
        grid = np.full((checks.whole("height", height), checks.whole("width", width, least=2)), ".")
        grid[0, 0], grid[-1, -1] = "S", "G"
        n_walls = round(checks.number("walls", walls, least=0, most=1) * grid.size)
        cells = 1 + np.random.default_rng(checks.whole("seed", seed, least=0)).permutation(grid.size - 2)
        grid.flat[list(islice(_harmless_walls(cells.tolist(), height, width), n_walls))] = "#"
        return cls("\n".join(map("".join, grid)), **options)

    @property
    def cell(self) -> tuple[int, int]:
        """The agent's row and column."""
        return divmod(int(self.state[0]), len(self.rows[0]))

    def arguments(self) -> dict[str, Any]:
        return {"text": "\n".join(self.rows), "max_steps": self.max_steps}


def _harmless_walls(cells: Iterable[int], height: int, width: int) -> Iterator[int]:
    """Those of the cells that can become walls, in turn, and leave a way from the top left to the bottom right.

    The way is cut just when a chain of walls, which may touch at corners, joins the top or right edge to the bottom or
    left one.
    """
    from scipy.cluster.hierarchy import DisjointSet

    chains = DisjointSet(["top right", "bottom left"])
    for cell in cells:
        row, column = divmod(cell, width)
        near: list[Any] = [at for at in product(range(row - 1, row + 2), range(column - 1, column + 2)) if at in chains]
        near += ["top right"] * (row == 0 or column == width - 1) + ["bottom left"] * (row == height - 1 or column == 0)
        if not {chains["top right"], chains["bottom left"]} <= {chains[one] for one in near}:
            chains.add((row, column))
            for one in near:
                chains.merge((row, column), one)
            yield cell


def _parse(text: str) -> Array:
    """The map as a matrix of `#.SG`. Blank lines and blanks around the whole map do not count."""
    if not isinstance(text, str):
        raise InputError(f"A maze takes its map as text, not {text!r}. For a file, use Maze.read(path).")
    lines = {n: line.rstrip() for n, line in enumerate(text.strip("\ufeff\x1a").splitlines(), 1) if line.strip()}
    if not lines:
        raise InputError("The map is empty.")
    margin = min(len(line) - len(line.lstrip()) for line in lines.values())
    for number, line in lines.items():
        for column, mark in enumerate(line[margin:], margin + 1):
            if mark not in "#.SGsg \xa0":
                hint = "For a file, use Maze.read(path)." if len(lines) == 1 and Path(line).suffix else ""
                raise InputError(
                    f"Line {number}, column {column} of the map has {mark!r}. "
                    f"Use # for a wall, . for a free cell, S for the start and G for the goal. {hint}".rstrip()
                )
    rows = {number: line[margin:].upper().replace(" ", ".").replace("\xa0", ".") for number, line in lines.items()}
    width = max(map(len, rows.values()))
    for number, row in rows.items():
        # Where free cells are spaces, editors strip them from the ends of lines. With dots, a short line is a slip.
        if len(row) < width and "." in text:
            raise InputError(f"Line {number} of the map has {len(row)} cells, and the longest has {width}.")
    grid = np.array([list(row.ljust(width, ".")) for row in rows.values()])
    if (grid == "S").sum() != 1 or not (grid == "G").any():
        raise InputError(f"The map needs one S and a G. It has {(grid == 'S').sum()} S and {(grid == 'G').sum()} G.")
    return grid


def _distances(grid: Array) -> Array:
    """Breadth-first search from the goals."""
    distances = np.where(grid == "#", WALL, np.where(grid == "G", 0, CUT_OFF))
    queue = deque(np.argwhere(grid == "G").tolist())
    while queue:
        row, column = queue.popleft()
        for down, right in MOVES:
            r, c = row + down, column + right
            if 0 <= r < grid.shape[0] and 0 <= c < grid.shape[1] and distances[r, c] == CUT_OFF:
                distances[r, c] = distances[row, column] + 1
                queue.append([r, c])
    return distances
