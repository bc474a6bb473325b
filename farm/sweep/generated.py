"""Scores with the reference, afterwards, what a server generated when it could not be given the tokens."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from farm.plan import Plan, PlannedModel, PlannedPrompt
from farm.store.catalogue import StoredModel, store_model
from farm.store.database import Database
from farm.sweep.orders import Generated
from farm_workers.protocol import Block, Scored


def with_generated_text(database: Database, plan: Plan, held: Generated) -> tuple[PlannedModel, StoredModel]:
    """The model, with each prompt that was continued replaced by itself and what followed."""
    model = plan.model(held.order.model)
    prompts = list(model.prompts)
    for block in (message for message in held.messages if isinstance(message, Block)):
        own = prompts[block.slot]
        # Row i predicts token i + 1.
        kept = range(len(own.ids) - 1, len(own.ids) - 1 + len(block.generated))
        prompts[block.slot] = PlannedPrompt(own.index, own.ids + block.generated, kept=tuple(kept))
    model = replace(model, prompts=tuple(prompts))
    return model, database.write(partial(store_model, model=model))


def precisions_of(messages: Sequence[object]) -> set[str]:
    return {message.precision for message in messages if isinstance(message, Scored)}
