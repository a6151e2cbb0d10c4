"""Patterns for one word of a person's name, which may be an ordinary word of a program too."""

import re

#: Names that are common in code, in comments or in a study's own record.
_ORDINARY = frozenset(
    """
    adam angle april august baker ball banks base bean bell bellman berry best bill bird bishop
    black block blue board bond book booth bottom bound branch bridge bright brown buffer bush call
    card carlo case castle chance chase chip church clay clear cliff close cloud cook core cross
    dale dance dash dawn dean deep drew down duke early east english fair faith fall fast field
    fields final fine first fish flint flood ford forest fort forward foster frame frank free
    french frost gain gale game gang gates gauss gene glass gold good grace grant gray green grey
    guess hale hall hand hard head heap held high hill hold home hong hook hope hopper horn house
    huber hull hunt hunter jack jean jump june just kind king knight lake lamb land lane large last
    late lead leaf lean light line link list little live lock long love lower main major mark
    marker markov marks mask mason mean means merge miles mill minor monte moon more nash near
    newton nice noble norm north page park parks pass path patch peak penny pick ping pitch plan
    plant player pool pope port porter post power powers press price prince prior quick rain
    rand rank read reader real reed rest rice rich ring river rock roll rook rose round rule rush
    sage salt sample sand scale score seed self sharp shell short sign silver simple sing small
    smart snow song south spark speed spring stack star stark start state steel step stock stone
    storm story strange street strong summer swift tang temple till time train tree true turner
    valid vector wade wait walk walker wall ward warn water waters weeks weight well wells west
    white wild will wind winner winter wise wolf wood woods word worth wright yang young zero
    """.split()  # noqa: SIM905
)
#: No other word has a name of this length inside it by chance.
_LONG = 7


def is_ordinary(word: str) -> bool:
    return word.casefold() in _ORDINARY


def name_pattern(word: str) -> str:
    """Return a pattern for a name in any case or, if it is an ordinary word, where it is a name."""
    exact, any_case = re.escape(word[:1].upper() + word[1:]), f"(?i:{re.escape(word)})"
    if not is_ordinary(word):
        if len(word) >= _LONG:
            return any_case
        return rf"{exact}(?![a-z])|(?<![A-Za-z0-9]){any_case}(?:(?![A-Za-z])|(?i:lab|group))"
    places = (
        # A lab, a citation's key, an owner on a hosting site, a home page and an account.
        rf"(?<![A-Za-z0-9]){any_case}(?:[ _-]?(?i:lab)s?\b|(?:19|20)\d\d[a-z]|\.github\.io| et al)",
        rf"(?:(?:github|gitlab)\.com[/:]|huggingface\.co/|wandb\.ai/|/~|cite\w?\{{){any_case}\b",
        rf"""(?i:account|author|entity|owner|user|username)["']? ?[:= ] ?["'{{]?{any_case}\b"""
        r"(?! [a-z])",
        # With a capital: in a credit, after a title, or beside an initial.
        rf"(?:(?<=\bby )|(?<=\b[A-Z]\. )|(?<=\bDr )|(?<=\bDr\. )|(?<=\bProf\. )){exact}\b",
        rf"(?i:thanks?(?: to)?|copyright|\(c\))[ ,\d-]+{exact}\b",
        rf"\b{exact}, [A-Z](?:\.|[a-z]+\}})",
    )
    return "|".join(places)
