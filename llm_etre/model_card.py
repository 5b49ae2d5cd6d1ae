"""What a reader should know about the model behind a result."""

from dataclasses import dataclass

CHECK = "To check it on your text, label a sheet from --sheet FILE.csv."
ON_NEWS = "That was measured on news with marked events; on other text it may do worse."


@dataclass(frozen=True)
class ModelCard:
    model: str
    score: str = "Its score has not been measured."
    advice: str = CHECK

    def __str__(self) -> str:
        return f"Model: {self.model}. {self.score}\n{self.advice}"
