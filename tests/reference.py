"""What the local backend's answers are checked against."""

import tiny_models
import torch
import transformers as tf

from llm_etre import PromptPredictor


def predictor(folder, strategy="unified", **settings):
    return PromptPredictor(f"hf:{folder}", strategy, **{"dtype": "float32", "store": False} | settings)


class Reference:
    """Plain transformers, one prompt at a time."""

    def __init__(self, folder):
        self.network = tiny_models.auto_class(tf.AutoConfig.from_pretrained(folder)).from_pretrained(folder)
        self.tokenizer = tf.AutoTokenizer.from_pretrained(folder)
        self.is_causal = not self.network.config.is_encoder_decoder

    def prompt(self, messages):
        if self.tokenizer.chat_template:
            chat = [{"role": role, "content": text} for role, text in messages]
            return self.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        return self.tokenizer.encode(messages[0][1])

    @torch.no_grad()
    def logprobs(self, messages, choices):
        totals, prompt = [], self.prompt(messages)
        for choice in choices:
            lead = " " if self.is_causal and not self.tokenizer.chat_template else ""
            tokens = self.tokenizer.encode(lead + choice, add_special_tokens=False)
            if self.is_causal:
                logits = self.network(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
            else:
                logits = self.network(torch.tensor([prompt]), labels=torch.tensor([tokens])).logits[0]
            totals.append(logits.log_softmax(-1)[range(len(tokens)), tokens].sum())
        return torch.stack(totals).log_softmax(0).tolist()

    @torch.no_grad()
    def next_logits(self, messages, written):
        """With no cache: the whole text is read again."""
        prompt = self.prompt(messages)
        if self.is_causal:
            return self.network(torch.tensor([prompt + written]), use_cache=False).logits[0, -1]
        return self.network(torch.tensor([prompt]), labels=torch.tensor([[*written, 1]])).logits[0, -1]

    def greedy(self, messages, limit):
        prompt = torch.tensor([self.prompt(messages)])
        output = self.network.generate(prompt, max_new_tokens=limit, do_sample=False)[0].tolist()
        return self.tokenizer.decode(
            [t for t in output[prompt.shape[1] if self.is_causal else 1 :] if t != 1]
        )


def answers(backend, requests):
    replies = dict(each for batch in backend.complete(requests) for each in batch)
    return [replies[index] for index in range(len(requests))]


def exchanges(predictions):
    return [exchange for prediction in predictions for exchange in prediction.exchanges]
