"""Navigation: a sequence of local views goes in, and a sequence of directions comes out.

A walker in a floor plan sees the 3 × 3 squares around it, and a compass that points at the goal
through any wall. Following the compass leads into corners. To get out, the walker must remember
what it has tried, since the same view calls for one move on the way in and another on the way out.

In training the walker makes its own moves, mistakes included, and after each one it is told which
moves led closer to the goal. It is tested in plans that it has never been in, against a walker with
no memory. That one gets stuck if it always makes its best move, so it is also scored with moves
drawn from its softmax.
"""

import numpy as np
from common import BAD, GOOD, MOVES, SMALL, distances, errands, floor_plans, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

PATIENCE, HIDDEN = 40, 96  # a walk succeeds if it reaches the goal within PATIENCE moves
AROUND = np.argwhere(np.ones((3, 3))) - 1
tr.manual_seed(0)
rng = np.random.default_rng(0)
test_plans, training_plans = np.split(floor_plans(rng, 100 if SMALL else 3000), [20 if SMALL else 500])


class Walker(nn.Module):
    def __init__(self, remembers):
        self.remembers = remembers
        self.see, self.move = nn.Linear(len(AROUND) + 2 + len(MOVES), 48), nn.Linear(HIDDEN, len(MOVES))
        self.think = nn.GRU(48, HIDDEN) if remembers else nn.Linear(48, HIDDEN)

    def forward(self, views, h=None):
        seen = self.see(views).relu()
        thoughts, h = self.think(seen, h) if self.remembers else (self.think(seen).relu(), None)
        return self.move(thoughts), h


def near(grids, here, offsets):
    """What each plan's grid holds at the given offsets from its walker: (batch, offsets)."""
    squares = here[:, None] + offsets
    return grids[np.arange(len(grids))[:, None], squares[..., 0], squares[..., 1]]


@tr.no_grad()
def walk(walker, plans, here, goals, randomly):
    """One walk in each plan. Returns the squares visited and the views from them, each with time as axis 0."""
    path, views, h, last_move = [here], [], None, np.zeros((len(plans), len(MOVES)))
    for _ in range(PATIENCE):
        senses = [2 * near(plans, here, AROUND) - 1, (goals - here) / 4, last_move * walker.remembers]
        views.append(np.concatenate(senses, 1, dtype=np.float32))
        logits, h = walker(views[-1][None], h)
        noise = rng.gumbel(size=logits.shape[1:]) if randomly else 0  # the argmax is then a draw from the softmax
        move = np.where(near(plans, here, MOVES), -np.inf, logits.numpy()[0] + noise).argmax(1)
        here = here + MOVES[move] * (here != goals).any(1, keepdims=True)
        path.append(here)
        last_move = np.eye(len(MOVES))[move]
    return np.array(path), np.array(views)


def trained(walker):
    def batch_loss():
        plans = rng.choice(training_plans, 64)
        starts, goals = errands(rng, plans)
        path, views = walk(walker, plans, starts, goals, randomly=True)
        to_goal, walking = distances(plans, goals), (path[:-1] != goals).any(-1)
        ahead = np.array([near(to_goal, here, MOVES) for here in path[:-1]])[walking]
        best = tr.tensor(ahead == ahead.min(1, keepdims=True)).float()
        logits, _ = walker(views)  # the same walk again, now recorded for BPTT
        return F.cross_entropy(logits[walking], best / best.sum(1, keepdim=True))

    train(walker, batch_loss, steps=600)
    return walker


starts, goals = errands(rng, test_plans)
with_memory, without_memory = trained(Walker(remembers=True)), trained(Walker(remembers=False))
paths = {
    "with memory": walk(with_memory, test_plans, starts, goals, randomly=False)[0],
    "no memory, best move": walk(without_memory, test_plans, starts, goals, randomly=False)[0],
    "no memory, sampled move": walk(without_memory, test_plans, starts, goals, randomly=True)[0],
}
arrived = {name: (path[-1] == goals).all(1) for name, path in paths.items()}
for baseline in list(paths)[1:]:
    report("Goals reached in unseen plans", arrived["with memory"].mean(), baseline, arrived[baseline].mean())

shortest = distances(test_plans, goals)[np.arange(len(goals)), *starts.T]
shown = np.argsort(shortest < 10, kind="stable")[:6]  # the first six whose goal is far away
plot = viz.Plot(len(paths), len(shown), size=(12, 7.2))
for row, (name, path) in zip(plot.axes, paths.items()):
    for axes, i in zip(row, shown):
        moves = np.diff(path[:, i], axis=0).any(1).sum()
        trail = path[: moves + 1, i] + np.linspace(-0.2, 0.2, moves + 1)[:, None]  # drifts, to show retraced steps
        axes.imshow(test_plans[i], cmap="Greys", vmax=1.5)
        axes.plot(*trail.T[::-1], color=GOOD if arrived[name][i] else BAD, linewidth=1.2)
        axes.plot(*trail[0, ::-1], "ko", label="start")
        axes.plot(*goals[i, ::-1], "*", color="goldenrod", markersize=15, label="goal")
        axes.set(xticks=[], yticks=[], xlabel=f"{moves} moves" if arrived[name][i] else "lost", frame_on=False)
    row[0].set_ylabel(f"{name}\n{arrived[name].mean():.0%} arrive")
plot.figure.suptitle("Walks to distant goals in unseen floor plans")
plot.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
save(plot, __file__)
