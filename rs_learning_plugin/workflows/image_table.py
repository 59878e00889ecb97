"""A table of labels for whole images: `image,class` or `image,class,count`."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError
from ..geodata.legend import class_key
from ..geodata.outputs import PathLike

_ANSWERS = {
    **dict.fromkeys((1, -1, "yes", "y", "true", "t", "present"), True),
    **dict.fromkeys((0, "no", "n", "false", "f", "absent", "none"), False),
}
_NOTHING = (None, "none", "nothing", "background", "negative")


class ImageLabel(NamedTuple):
    path: Path
    label: str | None  # None where the row names no class
    objects: int | None  # how many; None for at least one
    name: str  # for messages


def parse_presence(value: object, where: str) -> bool:
    if class_key(value) not in _ANSWERS:
        raise UserError(f"{where} says '{value}'. Write yes or no, true or false, or 1 or 0.")
    return _ANSWERS[class_key(value)]


def parse_count(value: object, where: str) -> int:
    count = class_key(value)
    if not isinstance(count, int) or count < 0:
        raise UserError(f"{where} has the count '{value}'. A count is a whole number from 0 up.")
    return count


def read_image_table(path: PathLike) -> list[ImageLabel]:
    """Image paths are relative to the table."""
    rows = _read_rows(Path(path))
    # A class column of yes and no is about one class that has no name.
    answers_only = all(class_key(row.get("class")) in (None, *_ANSWERS) for row in rows.values())
    labels = []
    for number, row in rows.items():
        where = f"Row {number} of {Path(path).name}"
        image = Path(path).parent / row.get("image", "").replace("\\", "/")
        if not image.is_file():
            fault = f"names {image}, which does not exist" if row.get("image") else "has no image"
            raise UserError(f"{where} {fault}. Image paths start from the table's folder.")
        label = None if class_key(row.get("class")) in _NOTHING else row["class"]
        present = label is not None
        if label is not None and answers_only:
            label, present = None, parse_presence(label, where)
        if row.get("present"):
            present = parse_presence(row["present"], where)
        count = None if present else 0
        if row.get("count"):
            count = parse_count(row["count"], where)
        labels.append(ImageLabel(image.resolve(), label, count, f"r{where[1:]}"))
    return labels


def _read_rows(path: Path) -> dict[int, dict[str, str]]:
    """The rows that are not blank, numbered as a spreadsheet shows them."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        header = text.partition("\n")[0]
        rows = list(csv.reader(io.StringIO(text), delimiter=max(",;\t", key=header.count)))
    except OSError as error:
        raise UserError(f"Cannot read the table {path}: {error.strerror or error}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} is not CSV in UTF-8. Save it as 'CSV UTF-8'.") from error
    names = [name.strip().casefold() for name in (rows[0] if rows else [])]
    if "image" not in names or not {"class", "count", "present"} & set(names):
        raise UserError(
            f"The first row of {path.name} must name the columns image and class, and may add "
            f"count. It has: {', '.join(names) or 'nothing'}."
        )
    found = {}
    for number, row in enumerate(rows[1:], start=2):
        if any(cell.strip() for cell in row[len(names) :]):
            raise UserError(f"Row {number} of {path.name} has more cells than there are columns.")
        if any(cell.strip() for cell in row):
            found[number] = dict(zip(names, (cell.strip() for cell in row)))
    return found
