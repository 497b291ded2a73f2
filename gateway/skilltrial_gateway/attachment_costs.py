"""The most tokens that one model can bill for a request's pictures and files."""

import base64

from skilltrial.documents.conversion import Converter
from skilltrial.model.models import Price
from skilltrial_gateway import picture_rules
from skilltrial_gateway.attachments import Attachment, Size, size_of
from skilltrial_gateway.request_policy import ModelRequest

MAX_CONTEXT_TOKENS = 2**21  # Only the model's context bounds a file that cannot be measured.
DEAREST_SIZE = Size(16_000, 6000)  # Every rule gives its most for this.
PAGE_SIZE = Size(5120, 1920)  # Providers do not publish how they draw a page. This is A4's area at 300 dpi, and more.
MIN_UNINFLATED_RATE = 0.5  # in dollars for a million tokens; gpt-4o-mini costs 0.3 at most


class AttachmentCosts:
    """A model whose name tells nothing may be any other under a name of its own, until its bills rule that out."""

    def __init__(self, model_name: str, price: Price | None, converter: Converter) -> None:
        self._rule = picture_rules.rule_for(model_name)
        self._converter = converter
        self._is_cheap = price is None or price.input < MIN_UNINFLATED_RATE
        self._may_be_gpt_4o_mini = True
        self._has_billed_more = False

    async def added_to(self, request: ModelRequest) -> ModelRequest:
        tokens = 0
        for attachment in request.attachments:
            if tokens >= MAX_CONTEXT_TOKENS:
                break
            tokens += await self._tokens(attachment)
            if self._may_be_text(attachment):
                tokens += len(attachment.data)
        return request._replace(max_input_tokens=request.max_input_tokens + tokens)

    def note_bill(self, request: ModelRequest, input_tokens: int) -> None:
        if request.attachments and input_tokens > request.max_input_tokens:
            self._has_billed_more = True
        if self._rule is None and self._may_be_gpt_4o_mini and not self._is_cheap:
            sizes = (size_of(attachment.header) for attachment in request.attachments if attachment.place == "message")
            inflated = sum(picture_rules.gpt_4o_mini(size or Size(1, 1)) for size in sizes)
            self._may_be_gpt_4o_mini = input_tokens >= inflated

    def _may_be_text(self, attachment: Attachment) -> bool:
        if attachment.place == "tool-message" and self._rule is None:
            return True
        return attachment.place == "elsewhere" or self._has_billed_more

    async def _tokens(self, attachment: Attachment) -> int:
        kind, header = attachment.media_type.partition("/")[0], attachment.header
        if attachment.media_type == "application/pdf" or header.startswith(b"%PDF"):
            return await self._pdf_tokens(attachment)
        if kind in ("image", ""):
            return self._picture_tokens(size_of(header) or DEAREST_SIZE)
        # Neither text nor sound makes more tokens than it has bytes.
        is_plain = kind in ("text", "audio") or attachment.media_type == "application/json"
        return len(attachment.data) if is_plain else MAX_CONTEXT_TOKENS

    def _picture_tokens(self, size: Size) -> int:
        if self._has_billed_more:
            return picture_rules.MAX_TOKENS
        if self._rule:
            return self._rule(size)
        return max(picture_rules.any_model(size), picture_rules.gpt_4o_mini(size) if self._may_be_gpt_4o_mini else 0)

    async def _pdf_tokens(self, attachment: Attachment) -> int:
        """A provider gives its model each page as a picture and as text. The file's size bounds neither."""
        try:
            measured = await self._converter.measure_pdf(base64.b64decode(attachment.data))
        except ValueError:
            return MAX_CONTEXT_TOKENS
        if not measured.pages:
            return MAX_CONTEXT_TOKENS
        return min(measured.pages * self._picture_tokens(PAGE_SIZE) + measured.text_bytes, MAX_CONTEXT_TOKENS)
