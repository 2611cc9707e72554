"""What the name of a column says about its role."""

import re
from collections.abc import Sequence
from numbers import Integral

ROLES = ("user", "item", "value", "weight", "time")
Column = str | int | bool | None  # A name or a position; False or "" for none; None for one to be found.

_USERS = "user customer member visitor account reviewer client listener reader viewer player student person"
_ITEMS = "item movie product book song track anime game film business article video recipe joke artist"
_MORE_USERS = "buyer shopper cust household subscriber learner profile"
_MORE_ITEMS = "app album beer venue place location hotel restaurant course news show goods"
_RATINGS = "rating ratings stars userrating bookrating score overall"
_COUNTS = (
    "count counts plays playcount listens listencount clicks clickcount click clicked views viewcount "
    "purchases purchased quantity qty visits interactions events frequency playtime watchtime confidence "
    "hours units"
)
_TIMES = "timestamp time datetime date ts ratedat createdat eventtime unixtime unixreviewtime ratingdate"


def _id_names(nouns: str, endings: str) -> list[str]:
    return [noun + ending for noun in nouns.split() for ending in endings.split(",")]


def _names_of_ids(nouns: str, others: str, more_nouns: str) -> list[str]:
    usual = _id_names(nouns, "id,,s,idx,index,key,name")
    rarer = _id_names(f"{nouns} {more_nouns}", "id,code,no,number,uuid,hash,sku,title")
    return usual + others.split() + rarer


# In order of preference, as `key_of` spells them.
USUAL_NAMES = {
    "user": _names_of_ids(_USERS, "uid sessionid", _MORE_USERS),
    "item": _names_of_ids(_ITEMS, "iid asin isbn sku stockcode", _MORE_ITEMS),
    "value": [*_RATINGS.split(), "value", *_COUNTS.split()],
    "weight": ["sampleweight", "ratingweight"],
    "time": _TIMES.split(),
}
_KNOWN = {name for names in USUAL_NAMES.values() for name in names}
# Row numbers, as pandas and R write them.
ROW_NUMBERS = re.compile(r"|index|rownames?|unnamed\d+|indexlevel\d+")


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(words.split())})\b")


# These are searched for in what `words_of` gives.
ID = re.compile(r"\b(id|ids|uuid|code|key|no|number|asin|isbn|sku|\w{3,}id)$")
# Longer names, in order of preference: review/userId, customer_unique_id, Lineitem sku, review_profilename.
LONGER_NAMES = {
    role: [re.compile(rf"({nouns.replace(' ', '|')}).*{ending}$") for ending in ("id", "key", "sku", "name")]
    for role, nouns in (("user", f"{_USERS} {_MORE_USERS}"), ("item", f"{_ITEMS} {_MORE_ITEMS}"))
}
LONGER_NAMES["user"].append(re.compile(r"\be ?mail( address)?$"))
LONGER_NAMES["item"].append(re.compile(r"\basin$"))
RATING = _any_word("ratings? stars? score overall grade")
COUNT = _any_word("plays listens clicks purchases visits quantity qty playtime count cnt times repeats?")
TIME = _any_word(r"time \w*timestamp \w*date datetime dat dt ts day at unix\w* updated")
PRICE = _any_word(r"\w*price cost amount revenue sales spend spent paid total discount")
TRANSACTION = _any_word("order invoice transaction purchase basket session review rating event")
# A fact about the user or the item, not about what one did with the other.
ATTRIBUTE = _any_word(
    r"avg average mean imdb critic sentiment helpful\w* pred\w* age year category type rank position "
    r"brand seller country city state group class segment "
    r"releas\w+ publi\w+ birth\w* signup regist\w+ join\w* start finish end ship\w* deliver\w* expir\w+"
)


def words_of(name: str) -> str:
    """In lower case, with a space between words, and without the `:type` of a RecBole header."""
    name = re.sub(r":(token|float)(_seq)?$", "", name)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def key_of(name: str) -> str:
    return words_of(name).replace(" ", "")


def is_usual_name(name: str) -> bool:
    return key_of(name) in _KNOWN


def names_ratings(name: str) -> bool:
    words = words_of(name)
    is_tally = COUNT.search(words) or re.search(r"\b(n|num|number|total)\b", words)
    return bool(RATING.search(words)) and not is_tally and not ID.search(words)


def names_counts(value_column: str | None) -> bool:
    """Whether a value column of this name, or none at all, means implicit feedback."""
    if value_column is None:
        return True
    key = re.sub("^(n|num|total)(?=.*s$)", "", key_of(value_column))
    return key in _COUNTS.split() or bool(COUNT.search(words_of(value_column)))


def allows_returns(count_column: str | None) -> bool:
    """A purchase can be taken back; a play or a click cannot."""
    return not re.search("play|listen|click|view|visit|hour|watch", key_of(count_column or ""))


def position_of(column: object, names: Sequence[str], role: str) -> int:
    """Of a column given by its name, in any letter case if that is clear, or by its position from 0."""
    if isinstance(column, bool) or not isinstance(column, str | Integral):
        raise TypeError(f"{role} must be a column's name or position, not {column!r}")
    name = str(column)
    found = [at for at, other in enumerate(names) if other == name]
    if not found:
        found = [at for at, other in enumerate(names) if name.lower() in (other.lower(), other.split(":")[0])]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {name!r}: give the {role} column by position")
    if not found and not (name.isdecimal() and int(name) < len(names)):
        raise ValueError(f"there is no {role} column {column!r}; the columns are {listed(names)}")
    return found[0] if found else int(name)


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
