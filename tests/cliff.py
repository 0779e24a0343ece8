"""Financial cliff walking (Dixon, Halperin and Bilokon, 2020). The state is 4 * time + balance."""

from itertools import product

import numpy as np

from trimtab_models.tabular.problem import Problem

HOLD, DEPOSIT, WITHDRAW = range(3)


def financial_cliff():
    transitions, rewards = np.zeros((44, 3, 44)), np.zeros((44, 3))
    for time, balance, action in product(range(11), range(4), range(3)):
        state, new = 4 * time + balance, np.clip(balance + (0, 1, -1)[action], 0, 3)
        if time == 10:
            rewards[state, action] = -10 if new else 10
        elif new:
            rewards[state, action], transitions[state, action, 4 * time + 4 + new] = -(action != HOLD), 1
        else:
            rewards[state, action] = -100
    return Problem.of(transitions, rewards, np.eye(44)[0])


CLIFF = financial_cliff()
