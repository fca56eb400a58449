import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import label
from scipy.sparse.csgraph import shortest_path

import downslope as ds

MAP = "S.#\n..#\n#.G\n"
UP, RIGHT, DOWN, LEFT = range(4)


def test_rewards_and_endings():
    maze = ds.Maze(MAP)
    assert maze.reset()[0] == 0
    walk = [maze.step(action)[:3] for action in (RIGHT, LEFT, DOWN, RIGHT, DOWN, RIGHT)]
    assert walk == [(1, 1, False), (0, -1, False), (3, 1, False), (4, 1, False), (7, 1, False), (8, 1, True)]
    for way in ([UP], [LEFT], [RIGHT, RIGHT]):
        maze.reset()
        assert [maze.step(action)[1:3] for action in way][-1] == (-5, True)


@pytest.mark.parametrize("seed", range(3))
def test_the_greedy_policy_takes_a_shortest_path(seed):
    maze = ds.Maze.random(7, 6, seed=seed)
    cells = np.argwhere(np.array([list(row) for row in maze.rows]) != "#")
    shortest = shortest_path(np.abs(cells[:, None] - cells).sum(axis=2) == 1, indices=0)[-1]
    agent, (cell, _) = ds.DQN(maze, seed=seed).learn(), maze.reset()
    for _ in range(int(shortest)):
        cell = maze.step(agent.act(cell))[0]
    assert (maze.cell, maze.shortest, agent.result.solved) == ((6, 5), shortest, True)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.integers(2, 9), st.floats(0, 1), st.integers(0, 99))
def test_a_random_maze_takes_each_wall_that_leaves_a_way(height, width, walls, seed):
    is_free = np.ones((height, width), bool)
    for cell in 1 + np.random.default_rng(seed).permutation(is_free.size - 2):
        if (~is_free).sum() < round(walls * is_free.size):
            is_free.flat[cell] = False
            regions, _ = label(is_free)
            is_free.flat[cell] = regions[0, 0] != regions[-1, -1]
    maze = ds.Maze.random(height, width, walls=walls, seed=seed)
    assert [[mark != "#" for mark in row] for row in maze.rows] == is_free.tolist()


def test_a_detour_earns_the_threshold_but_does_not_count_as_solved(small):
    agent = small(ds.Maze("S.G\n..."), hidden=(), dueling=False, optimizer=ds.SGD(0))
    agent._learner.online["inputs.table"][:] = np.eye(4)[[DOWN, UP, UP, RIGHT, RIGHT, UP]]
    result = agent.learn(100, evaluate_every=50).result
    assert (result.score.mean, result.goal, result.solved, result.stopped_by) == (2, 2, False, "steps")


@pytest.mark.parametrize(
    "content",
    [
        MAP.replace("\n", "\r\n").encode("utf-8-sig"),
        MAP.replace("\n", " \t\r").encode(),
        MAP.encode("utf-16"),
        f"\n\n{MAP}\n  \n".encode(),
        MAP.strip().lower().encode(),
        MAP.replace(".", " ").encode(),
        b"    S.#\n    ..#\n    #.G",
    ],
)
def test_a_map_as_people_save_it(tmp_path, content):
    (tmp_path / "map.txt").write_bytes(content)
    assert ds.Maze.read(tmp_path / "map.txt").rows == ["S.#", "..#", "#.G"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "empty"),
        ("S.\n.X\nG.", "Line 2, column 2 of the map has 'X'"),
        ("S..\n.G", "Line 2 of the map has 2 cells"),
        ("S.S\n..G", "2 S and 1 G"),
        ("S..", "1 S and 0 G"),
        ("S#G", "no way"),
        ("maze.txt", r"Maze.read\(path\)"),
    ],
)
def test_a_bad_map_is_explained(text, message):
    with pytest.raises(ds.InputError, match=message):
        ds.Maze(text)
