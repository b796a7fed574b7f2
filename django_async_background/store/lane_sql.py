"""How SQL reads the parts of a lane. `Lane.encode` in `core/lanes.py` defines the text.

SQLite has no stored functions, so these are macros: `expand` replaces each call with its SQL.
"""

import re

_MACROS = {
    "lane_kind": "substr({0}, 1, 1)",  # 's' for sync, 'a' for async
    "lane_has_kind": "({0} > {1} AND {0} < {1} || '~')",  # as a range, which an index can serve
    "lane_route": "CAST(substr({0}, 2, 5) AS INTEGER)",
    "lane_queue": "substr({0}, 7)",
    "default_lane": "({0} || '+0000default')",  # of this kind, for the default queue and any worker
    "lane_is_not_default": "substr({0}, 2) <> '+0000default'",
    "lane_is_paused": "((SELECT true FROM paused WHERE queue = lane_queue({0})) IS NOT NULL)",
    # Whether a worker with these queues and routes serves the lane. On PostgreSQL this is the function `serves`.
    "sqlite_serves": """CASE
        WHEN lane_route({0}) <> 0 THEN EXISTS (SELECT 1 FROM json_each({2}) WHERE value = lane_route({0}))
        ELSE {1} IS NULL OR EXISTS (SELECT 1 FROM json_each({1}) WHERE value = lane_queue({0}))
    END""",
}
_CALL = re.compile(rf"\b({'|'.join(_MACROS)})\(([^()]*)\)")


def expand(sql: str) -> str:
    """A macro's arguments must have no parentheses."""
    return _CALL.sub(lambda call: expand(_MACROS[call[1]].format(*call[2].split(", "))), sql)
