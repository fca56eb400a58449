"""A run's numbers for TensorBoard, under Stable-Baselines3's names where it has them."""

import os
import uuid
from collections.abc import Sequence
from time import perf_counter

from downslope.errors import OutputError, require_extra
from downslope.files import PathLike
from downslope.rl import turns
from downslope.rl.envs.worlds import World
from downslope.rl.runs.learner import Learner
from downslope.rl.runs.records import Evaluation

_RECENT = 100  # episodes


class Board:
    """Each point is a mean since the last. Each call of `learn` adds a file to the folder, and changes none."""

    def __init__(self, folder: PathLike, learner: Learner, world: World, n_evaluations: int) -> None:
        require_extra("TensorBoard logging", "tensorboardX")
        from tensorboardX import SummaryWriter

        try:
            os.makedirs(folder, exist_ok=True)
            self._writer = SummaryWriter(os.path.abspath(folder), flush_secs=5, filename_suffix=f".{uuid.uuid4().hex}")
        except OSError as error:
            raise OutputError(f"Cannot write to the folder {folder}: {error.strerror or error}.") from error
        self._learner, self._world, self._n_evaluations = learner, world, n_evaluations
        x = learner.exchange
        self._steps, self._episodes, self._measures = x.turn.steps, x.turn.episodes, x.measures.copy()
        self._time = perf_counter()
        world.notes = {}

    def catch_up(self, evaluations: Sequence[Evaluation]) -> None:
        for evaluation in evaluations[self._n_evaluations :]:
            self._writer.add_scalar("eval/mean_reward", evaluation.mean, evaluation.step)
        self._n_evaluations = len(evaluations)
        if (steps := self._learner.exchange.turn.steps) > self._steps:
            speed = {"time/fps": (steps - self._steps) / (perf_counter() - self._time)}
            for name, number in (speed | self._of_episodes() | self._of_updates() | self._of_info()).items():
                self._writer.add_scalar(name, number, steps)
            self._steps, self._time = steps, perf_counter()

    def _of_episodes(self) -> dict[str, float]:
        log = self._learner.exchange.ended_episodes()
        has_news, self._episodes, recent = len(log) > self._episodes, len(log), log[-_RECENT:]
        columns = {"rollout/ep_rew_mean": turns.RETURN, "rollout/ep_len_mean": turns.LENGTH}
        return {name: recent[:, column].mean() for name, column in columns.items() if has_news}

    def _of_updates(self) -> dict[str, float]:
        learner, x = self._learner, self._learner.exchange
        (n_updates, *sums), self._measures = x.measures - self._measures, x.measures.copy()
        if not n_updates:
            return {}
        settings = learner.network.settings
        factor = turns.scheduled(learner.schedule, x.turn.steps / settings.budget)  # type: ignore[arg-type]
        numbers = {f"train/{name}": total / n_updates for name, total in zip(learner.measures, sums, strict=True)}
        numbers["train/learning_rate"] = factor * settings.optimizer.learning_rate
        epsilon = float(learner.epsilons(x.turn.steps))
        return numbers | ({"rollout/exploration_rate": epsilon} if epsilon >= 0 else {})

    def _of_info(self) -> dict[str, float]:
        notes, self._world.notes = self._world.notes or {}, {}
        return {f"info/{name}": total / count for name, (total, count) in notes.items()}

    def close(self) -> None:
        self._world.notes = None
        self._writer.close()
