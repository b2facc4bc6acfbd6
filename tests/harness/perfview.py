"""Values as PerfView's published baselines print them."""

import re


def agrees(ours, theirs):
    """None where PerfView's text is a label or a list, which dump gives in another form."""
    if isinstance(ours, bool):
        return str(ours) == theirs
    if isinstance(ours, float):
        return abs(ours - float(theirs.replace(",", ""))) < 0.001
    if isinstance(ours, int) or re.fullmatch("0x[0-9a-f]+", str(ours)):
        if not re.fullmatch("-?[0-9,]+|0x[0-9a-f]+", theirs):
            return None
        difference = int(str(ours), 0) - int(theirs.replace(",", ""), 0)
        return difference in (0, 1 << 32, 1 << 64)
    if not isinstance(ours, str):
        return None
    if date := re.match(r"\d\d(\d\d)-(\d\d)-(\d\d)T(.*)", ours):
        ours = "{}/{}/{} {}".format(*date.groups())
    return ours.startswith(theirs[:-3]) if theirs.endswith("...") else ours == theirs
