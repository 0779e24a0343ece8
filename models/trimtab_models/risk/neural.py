"""A neural agent's account: its prior, what its network added and from which inputs, and its pace."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from trimtab_models.agents.features import Features
from trimtab_models.agents.neural.agent import NeuralAgent
from trimtab_models.agents.neural.network import Aim
from trimtab_models.risk.enquiry import Account, Alternative, Enquiry, Influence, Step
from trimtab_models.risk.history import BARS

ORDERS = 8
"""Orders in which the inputs are switched on. Each is also taken backwards."""
SPANS = {
    "one-day": 1 / 300,
    "one-week": 1 / 52,
    "two-week": 1 / 25,
    "one-month": 1 / 12,
    "two-month": 1 / 6,
    "three-month": 1 / 4,
    "six-month": 1 / 2,
    "one-year": 1,
    "two-year": 2,
    "three-year": 3,
}


class Whole(NamedTuple):
    """An input's mean over the assets."""

    name: str
    state: str


class Input(NamedTuple):
    """Features that a desk would call one thing. Columns count through `Features.values` and then `path`."""

    name: str
    columns: list[int]
    own: tuple[str, str]
    """What to say of an asset where the first column is below the others', and where it is above."""
    market: Whole | None = None
    """None if timing does not read it."""


class Network:
    """Today's features, and what the agent aims for when some of them are changed."""

    def __init__(self, agent: NeuralAgent, enquiry: Enquiry) -> None:
        self.agent, self.enquiry = agent, enquiry
        self.features = agent.features.compute(enquiry.panel, torch.tensor([enquiry.row]))
        self.cells = torch.cat([self.features.values[0], self.features.path[0]], -1)
        self.mean = enquiry.equal @ self.cells
        self.inputs = list(self._inputs())

    def aim(self, cells: Tensor, exposure: Tensor | None = None) -> Aim:
        """For (variants, assets, columns)."""
        today, width = self.features, self.agent.features.width
        exposure = today.exposure if exposure is None else exposure
        usable, exposure, lacking = (part.expand(len(cells), -1) for part in (today.usable, exposure, today.lacking))
        return self.agent.aim(Features(cells[..., :width], usable, cells[..., width:], exposure, lacking))

    def alternative(self, condition: str, cells: Tensor, exposure: Tensor | None = None) -> Alternative:
        inputs = tuple(part[0] for part in self.aim(cells[None], exposure))
        return Alternative(
            condition, self.enquiry.target(self.enquiry.ask(self.enquiry.prepared._replace(inputs=inputs)))
        )

    def shapley(self, inputs: list[Input], neutral: Tensor, outcome: Callable[[Tensor], Tensor]) -> Tensor:
        """(inputs, assets) each one's mean effect on the `outcome` of the aim, as they go from `neutral` to today's.

        In any one order the effects add up to the whole, so their mean does too (Castro et al. 2009).
        """
        count, generator = len(inputs), torch.Generator().manual_seed(0)
        members = torch.zeros(count, self.cells.shape[1], dtype=torch.float64)
        for place, each in enumerate(inputs):
            members[place, each.columns] = 1
        effects = []
        for order in (torch.randperm(count, generator=generator) for _ in range(ORDERS)):
            for turns in (order, count - 1 - order):
                on = (turns < torch.arange(count + 1)[:, None]).double() @ members
                effects.append(outcome(self.aim(neutral.lerp(self.cells, on[:, None])).weights).diff(dim=0)[turns])
        return torch.stack(effects).mean(0)

    def selection(self, wish: Tensor) -> Step:
        """Assets that look alike get equal weights, so the whole tilt is down to how their inputs differ."""

        def words(each: Input, column: int) -> str:
            return each.own[int(self.cells[column, each.columns[0]] > self.mean[each.columns[0]])]

        alike = self.mean.expand_as(self.cells)
        effects = self.shapley(self.inputs, alike, lambda aims: aims / aims.sum(-1, keepdim=True) * wish.sum())
        found = [Influence(i.name, effect, partial(words, i)) for i, effect in zip(self.inputs, effects, strict=True)]
        return Step("selection", wish, lambda _: "Its learned choice among the assets", found)

    def timing(self, wish: Tensor) -> Step:
        """Against a market with no trend, and signals at their means in training."""
        inputs, mix = [each for each in self.inputs if each.market], wish / wish.sum()
        effects = self.shapley(inputs, self._levelled(inputs), lambda aims: aims.sum(-1, keepdim=True) * mix)

        def influence(each: Input, effect: Tensor) -> Influence:
            return Influence(each.name, effect, lambda _: " is ".join(each.market or ()))

        words = f"Its learned timing keeps {1 - wish.sum() / self.features.exposure.sum():.0%} of that in cash"
        return Step("timing", wish, lambda _: words, list(map(influence, inputs, effects)))

    def without(self, step: Step, column: int) -> Alternative:
        """Take away the input that did most for this asset in a learned step."""
        name = max(step.influences, key=lambda each: abs(float(each.change[column]))).input
        each = next(each for each in self.inputs if each.name == name)
        if step.cause == "timing" and each.market:
            return self.alternative(f"With {each.market.name} at neutral", self._levelled([each]))
        others, cells = self.enquiry.usable.clone(), self.cells.clone()
        others[column] = False
        cells[column, each.columns] = self.cells[others].mean(0)[each.columns]
        return self.alternative(f"Were its {name} like the others'", cells)

    def at_last_months_volatility(self) -> Alternative:
        """The market's and each asset's. Trends are returns over volatility, so they move with it."""
        kinds, column = self.agent.features, self.agent.features.width - 2
        then = kinds.compute(self.enquiry.panel, torch.tensor([self.enquiry.month_ago]))
        change = (then.values[0, :, column] - self.cells[:, column]) * (then.usable[0] & self.enquiry.usable)
        cells = self.cells.clone()
        cells[:, column] += change
        for scaled in (slice(len(kinds.trend_windows)), slice(kinds.width, None)):
            cells[:, scaled] /= change.exp()[:, None]
        return self.alternative(f"At {self.enquiry.earlier} volatility", cells, then.exposure)

    def _levelled(self, inputs: list[Input]) -> Tensor:
        cells, columns = self.cells.clone(), [column for each in inputs for column in each.columns]
        cells[:, columns] -= self.mean[columns]
        return cells

    def _inputs(self) -> Iterator[Input]:
        kinds = self.agent.features

        def compared(name: str, low: str, high: str) -> tuple[str, str]:
            return f"its {name} is {low} than the others'", f"its {name} is {high} than the others'"

        for column, rows in enumerate(kinds.trend_windows):
            near = [span for span, years in SPANS.items() if 0.8 < rows / kinds.periods_per_year / years < 1.25]
            name = f"{near[0] if near else f'{rows}-{BARS[kinds.periods_per_year]}'} trend"
            market = Whole(f"the market's {name}", "up" if self.mean[column] > 0 else "down")
            yield Input(name, [column], compared(name, "weaker", "stronger"), market)
        for place, signal in enumerate(kinds.signals):
            level, name = kinds.signal_columns.start + 2 * place, f"signal {signal}"
            market = Whole(f"the {name}", f"{'above' if self.mean[level] > 0 else 'below'} its average")
            if self.enquiry.panel.signals[signal].symbols:
                yield Input(name, [level, level + 1], compared(name, "lower", "higher"), market)
                continue
            # It is the same for every asset. They differ in how they have followed it.
            after = f"{' is '.join(market)}, and after such readings this asset has done"
            own = f"{after} worse than the others", f"{after} better than the others"
            yield Input(f"response to the {name}", [level + 1, level], own, market)
        yield Input("volatility", [kinds.width - 2], compared("volatility", "lower", "higher"))
        if path := list(range(kinds.width, self.cells.shape[1])):
            yield Input("path of recent returns", path, ("the path of its returns over the last 32 weeks",) * 2)


def neural_account(agent: NeuralAgent, enquiry: Enquiry) -> Account:
    network, aim, trust = Network(agent, enquiry), Aim._make(enquiry.prepared.inputs), agent.trust
    exposure = float(network.features.exposure)
    steps = enquiry.towards_equal(exposure, "The rule that holds cash in a volatile market" * (exposure < 1))
    learned = []
    if trust.selection and enquiry.usable.sum() > 1:
        learned.append(network.selection(aim.weights / aim.weights.sum() * exposure))
    if trust.timing:
        learned.append(network.timing(aim.weights))
    pace = Step("pace", enquiry.wish, lambda _: "It trades only part of the way to its aim, as it learned to")

    shared = [network.at_last_months_volatility()] if agent.features.manages_volatility or learned else []
    if exposure < 1:
        shared.append(network.alternative("Without the rule on volatility", network.cells, torch.ones(1, 1).double()))
    summary = "Nothing learned played a part: the network showed no reliable gain on held-back data, and is ignored."
    if any(trust):
        parts = {"choice of assets": trust.selection, "timing with cash": trust.timing}
        followed = " and ".join(f"its {part} at {share:.0%}" for part, share in parts.items() if share)
        summary = f"The model starts from equal weight, and follows {followed} of full strength."
    if exposure < 1:
        summary += f" The market is unusually volatile, so a fixed rule keeps {1 - exposure:.0%} in cash."
    elif not any(trust):
        summary += " The model aims for equal weight."
    return Account(
        summary,
        [*steps, *learned, pace],
        lambda column: [*(network.without(step, column) for step in learned), *shared],
    )
