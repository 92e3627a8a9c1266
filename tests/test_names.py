import re
from collections import Counter
from pathlib import Path

import sgalign


def test_a_public_class_name_means_one_thing():
    sources = (path.read_text() for path in Path(sgalign.__file__).parent.rglob("*.py"))
    counts = Counter(name for text in sources for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert len(counts) > 50
    assert [name for name, count in counts.items() if count > 1] == ["Recipe"]  # the docs import both by that name
