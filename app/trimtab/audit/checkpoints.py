"""Signed statements of how far the log had got. A chain alone misses a cut tail or a full rewrite."""

from base64 import b64decode, b64encode
from datetime import UTC, datetime
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from pydantic import AwareDatetime, BaseModel, Field

HASH = r"^[0-9a-f]{64}$"


class PublicKey(BaseModel):
    id: str = Field(description="The first 16 hex digits of the SHA-256 of the raw Ed25519 key.")
    pem: str

    @classmethod
    def of(cls, key: Ed25519PublicKey) -> "PublicKey":
        pem = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
        return cls(id=sha256(key.public_bytes_raw()).hexdigest()[:16], pem=pem)


class Checkpoint(BaseModel):
    log_id: str = Field(pattern=HASH, description="The hash of the log's first entry.")
    size: int = Field(ge=1, description="How many entries it covers.")
    head: str = Field(pattern=HASH, description="The hash of the last of them.")
    time: AwareDatetime
    key_id: str
    signature: str = Field(description="Ed25519, in base64.")

    @classmethod
    def signed(cls, key: Ed25519PrivateKey, log_id: str, size: int, head: str, time: datetime) -> "Checkpoint":
        key_id, time = PublicKey.of(key.public_key()).id, time.replace(microsecond=0)
        draft = cls(log_id=log_id, size=size, head=head, time=time, key_id=key_id, signature="")
        return draft.model_copy(update={"signature": b64encode(key.sign(draft._statement())).decode()})

    def is_signed_by(self, key: Ed25519PublicKey) -> bool:
        try:
            key.verify(b64decode(self.signature, validate=True), self._statement())
        except (InvalidSignature, ValueError, OverflowError):
            return False
        return True

    def _statement(self) -> bytes:
        time = self.time.astimezone(UTC).isoformat().replace("+00:00", "Z")
        return f"trimtab checkpoint 1\n{self.log_id}\n{self.size}\n{self.head}\n{time}\n".encode()


class Receipt(BaseModel):
    subject: str
    lines: list[str] = Field(description="The approval's entries, exactly as the log holds them.")
    checkpoint: Checkpoint | None = Field(description="Its head is the last line's hash. Null if signing failed.")
    unsigned: str | None = Field(None, description="Why there is no checkpoint.")
