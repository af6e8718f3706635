"""Find the answers to written questions, also when the cells have lost their metadata.

A cell is the handout's if it has a known grade id or the same words as a cell of any release. Any other prose is
the student's, and belongs to the question whose place it stands in.
"""

from collections.abc import Sequence

from cuda_clinic.classroom.handout import Handout, is_written, tags_of, text_of, wording
from cuda_clinic.exercises import Cell


def find_written(cells: Sequence[Cell], handout: Handout) -> dict[str, str]:
    """Each question's answer by grade id: empty when it is certainly unanswered, absent when we cannot tell."""
    known = handout.wordings
    own = {index for index, cell in enumerate(cells) if cell.kind != "code" and wording(cell.source) not in known}
    answers, blank = {}, []
    for position, question in enumerate(handout.cells):
        if not is_written(question):
            continue
        grade_id = tags_of(question)["grade_id"]
        place = _place(cells, handout, position, own)
        parts = [cells[index].source for index in place if wording(cells[index].source) not in known]
        own -= set(place)
        if parts:
            answers[grade_id] = "\n\n".join(dict.fromkeys(parts))
        elif place and all(wording(cell.source) in known for cell in cells[place[-1] + 1 :][:1]):
            blank.append(grade_id)  # and not followed by a new code cell, where people also type answers
    # Prose that belongs to no question may be the answer to a blank one, and only a person can tell.
    return answers if own else answers | dict.fromkeys(blank, "")


def _place(cells: Sequence[Cell], handout: Handout, position: int, own: set[int]) -> list[int]:
    """The indices of the cells that stand where the handout's cell `position` stood."""
    question = handout.cells[position]
    placeholder = wording(text_of(question))
    free = {index for index in own if cells[index].grade_id not in handout.tagged}
    free |= {index for index, cell in enumerate(cells) if not cell.grade_id and wording(cell.source) == placeholder}

    def run_from(start: int, step: int) -> list[int]:
        end = start
        while end in free:
            end += step
        return sorted(range(start, end, step))

    tagged = [index for index, cell in enumerate(cells) if cell.grade_id == tags_of(question)["grade_id"]]
    if tagged:
        return sorted({*tagged, *run_from(tagged[0] - 1, -1), *run_from(tagged[-1] + 1, 1)})
    for step, neighbour in ((1, position - 1), (-1, position + 1)):
        if 0 <= neighbour < len(handout.cells):
            words = wording(text_of(handout.cells[neighbour]))
            anchors = [index for index, cell in enumerate(cells) if wording(cell.source) == words]
            if len(anchors) == 1 and (found := run_from(anchors[0] + step, step)):
                return found
    return []
