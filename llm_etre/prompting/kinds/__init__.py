"""One class for each value of a strategy's `asks`."""

from llm_etre.prompting.kinds.base import QuestionKind
from llm_etre.prompting.kinds.label import LabelQuestion
from llm_etre.prompting.kinds.passage import PassageQuestion
from llm_etre.prompting.kinds.points import CouldQuestions, OrderQuestion, PointQuestions, WhichEventQuestions

__all__ = ["KINDS", "PointQuestions", "QuestionKind"]

KINDS: dict[str, type[QuestionKind]] = {
    "label": LabelQuestion,
    "points": WhichEventQuestions,
    "could": CouldQuestions,
    "order": OrderQuestion,
    "passage": PassageQuestion,
}
