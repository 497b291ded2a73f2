"""What the operator and each replica of the gateway tell each other, about once a second."""

from pydantic import ConfigDict

from skilltrial.util.schema import Schema

PROBE_PORT = 8081  # Only the trials' own NetworkPolicy closes it to them, so it shows whether that is enforced.
TLS_PORT = 8443  # With TLS on, the other services make their model calls here.
RATE_PARTS = 1000


class Message(Schema):
    model_config = ConfigDict(extra="ignore")  # A replica that drains may be of an earlier release than the operator.


class Share(Message):
    """One replica's part of a model's limits."""

    rate_parts: int = 0  # of RATE_PARTS, for both requests and tokens
    calls: int = 0  # at once


class Demand(Message):
    """One replica's use of a model that has limits."""

    concurrent_calls: int | None = None  # the limit, for all replicas together
    held: Share = Share()  # It includes calls that were begun under an earlier, larger share.
    sessions: int = 0
    calls: int = 0  # These hold a slot, or wait for one.
    waiting: int = 0  # for a slot or for their turn
    seconds_waited: float = 0.0  # by the first of those


class Sync(Message):
    store: str  # A replica on another store must take no work.
    is_first: bool = False  # A new operator learns the sessions and the shares, and changes nothing.
    shares: dict[str, Share] = {}  # by model
    answered: list[str] = []  # the identities of the models that have answered any replica


class ReplicaState(Message):
    is_draining: bool = False
    revision: str = ""  # It changes with the models and their keys.
    demands: dict[str, Demand] = {}  # by model
    answered: list[str] = []
    keys: list[str] = []  # of the open sessions, in answer to a first Sync
