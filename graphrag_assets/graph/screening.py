"""What every stage does with a model's reply: it lists the unreadable parts, and refuses echoes."""

from graphrag_assets.context.context import Context
from graphrag_assets.llm.replies.echoes import is_echo
from graphrag_assets.llm.replies.parsing import Salvageable
from graphrag_assets.llm.task import ReplyT, Task


class Screen:
    """For the replies to one job. `material` is the user's text that the job showed the model."""

    def __init__(
        self, context: Context, material: str, document_id: str | None, *tasks: Task[ReplyT]
    ) -> None:
        self._context, self._material, self._document_id = context, material, document_id
        self.prompt = "".join(context.prompts.texts[task.name] for task in tasks)

    def rejects(self, item: str, what: str, *texts: str) -> bool:
        """Whether one of the texts repeats the prompt's example. If so, `what` is a discard."""
        echoes = any(is_echo(text, self.prompt, self._material) for text in texts)
        if echoes:
            self._context.diagnostics.discard(item, self._document_id, f"{what} repeats the prompt's example")
        return echoes


def discard_skipped(reply: Salvageable, document_id: str | None, context: Context, about: str = "") -> None:
    """`about` names the job, where no document does."""
    for item, reason in reply.skipped:
        context.diagnostics.discard(f"{about}: {item}" if about else item, document_id, reason)
