"""The pointer map says what memory held at each step."""

from dataclasses import replace

from cuda_clinic.display import key_step, picture_text, pointer_map
from cuda_clinic.trace import Block, Pointer, Step, Trace
from tests.display.support import launch, overwritten_pointer, particles, words

TABLE = Block(1, "device", "table", 0x1000, 8, line=1)
PLANE = Block(2, "device", "plane", 0x2000, 64, line=2)
LINKED = (
    Step("allocate", 1, 1),
    Step("allocate", 2, 2),
    Step("copy", 3, 1, nbytes=8, pointers=(Pointer(1, "red", 2, 0x2000),)),
)


def after(*steps):
    return pointer_map(Trace((TABLE, PLANE), (*LINKED, *steps)), len(LINKED) + len(steps) - 1)


def test_it_opens_on_the_launch_with_the_bad_pointer():
    picture = pointer_map(overwritten_pointer(), source="\n\n\nwork((1,), (1,), (d_image,))")
    assert picture_text(picture) == (
        "Pointer map, step 2 of 3: launch `work`\n"
        "  line 4 | work((1,), (1,), (d_image,))\n"
        "  Host\n"
        "    image: uint8[3×3] · 9 bytes\n"
        "  Device\n"
        "    kernel work: 1 block of 1 thread\n"
        "      mat → image on the host  ✗ host address\n"
        "    d_image: 9 bytes · leaked: from line 1, never freed"
    )
    assert {"image", "d_image", "mat", "✗ host address", "leaked: from line 1, never freed"} <= set(words(picture.svg))
    assert picture.step == 1


def test_a_failed_step_is_the_key_when_no_kernel_gets_a_bad_pointer():
    assert key_step(Trace((TABLE,), (launch(), Step("free", 2, 1, failed=True), launch()))) == 1


def test_a_step_shows_nothing_from_its_future():
    assert "image" not in words(pointer_map(overwritten_pointer(), 0).svg)


def test_a_failed_free_frees_nothing():
    picture = pointer_map(overwritten_pointer(), 2)
    assert picture.title.endswith("free `image` (failed)")
    assert "freed on line" not in picture.text
    assert "mat" not in words(picture.svg)


def test_a_pointer_dangles_once_its_target_is_freed():
    assert "red → plane on the device\n" in after().text
    assert {"dangling", "freed on line 9"} <= set(words(after(Step("free", 9, 2)).svg))


def test_a_copy_replaces_the_pointers_in_a_block_unless_it_fails():
    assert "red" not in after(Step("copy", 4, 1)).text
    assert "red" in after(Step("copy", 4, 1, failed=True)).text


def test_null_and_wild_arguments_are_told_apart():
    text = after(launch(Pointer(None, "a", None, 0), Pointer(None, "b", None, 0xBAD, fault="invalid-pointer"))).text
    assert "a → 0x0  (null)" in text
    assert "b → 0xbad  ✗ wild address" in text


def test_1970_particles_fold_into_one_box_and_one_arrow():
    picture = pointer_map(particles())
    assert "lists[…] ×1,970: 1,024 bytes each" in picture.text
    assert "neighbours ×1,970 → lists[…] on the host  ✗ host address" in picture.text
    assert len(words(picture.svg)) < 30


def test_folding_keeps_the_one_plane_that_was_not_freed():
    planes = [Block(i, "device", f"planes[{i // 4}][{i % 4}]", 64 * i, 64, line=1) for i in range(16)]
    planes[6] = replace(planes[6], leaked=True)
    steps = (*(Step("allocate", 1, i) for i in range(16)), *(Step("free", 5, i) for i in range(16) if i != 6))
    assert pointer_map(Trace(tuple(planes), steps)).text.split("Device\n")[1].split("\n") == [
        "  planes[…][…] ×15: 64 bytes each · freed on line 5",
        "  planes[1][2]: 64 bytes · leaked: from line 1, never freed",
    ]


def test_a_crowded_map_keeps_the_bad_pointer_and_counts_the_rest():
    blocks = tuple(Block(i, "device", f"array{i}", 64 * i + 64, 64) for i in range(40))
    pointers = [Pointer(None, f"p{i}", i, 64 * i + 64, fault="use-after-free" * (i == 33)) for i in range(40)]
    text = pointer_map(Trace(blocks, (launch(*pointers),))).text
    assert "p33 → array33 on the device  ✗ freed memory" in text
    assert f"and {40 - text.count('→')} more pointers" in text
    assert f"and {40 - text.count('64 bytes')} more allocations" in text


def test_a_refused_free_is_marked_in_words():
    assert "✗ not freed: the call was refused" in words(pointer_map(overwritten_pointer(), 2).svg)
    assert "✗ already freed on line 8" in words(after(Step("free", 8, 2), Step("free", 9, 2, failed=True)).svg)


def test_the_host_reaching_into_the_device_gets_an_arrow():
    picture = after(Step("access", 7, 1, failed=True))
    assert "host code: line 7\n    access → table on the device  ✗ device address" in picture.text


def test_a_leak_is_shown_at_the_end_even_if_its_step_went_unrecorded():
    trace = Trace((TABLE, replace(PLANE, leaked=True)), (LINKED[0], launch(), Step("free", 5, 1)), omitted_steps=1)
    picture = pointer_map(trace)
    assert (picture.step, picture.note) == (2, "This run was long: 1 step went unrecorded.")
    assert "plane: 64 bytes · leaked" in picture.text


def test_a_host_temporary_is_shown_only_while_it_is_copied():
    trace = Trace((TABLE, Block(9, "host", "", 0x9000, 8)), (Step("copy", 1, 1, 9), launch()))
    assert ["(unnamed)" in pointer_map(trace, step).text for step in (0, 1)] == [True, False]


def test_a_device_address_on_the_host_is_bad_only_when_the_host_follows_one():
    held = Pointer(9, "next", 2, 0x2000, fault="device-pointer-on-host")
    access = Step("access", 3, 2, pointers=(held,), failed=True)
    steps = (Step("copy", 1, 9, 1, pointers=(held,)), Step("wait", 2), access)
    trace = Trace((TABLE, PLANE, Block(9, "host", "back", 0x9000, 8)), steps)
    assert "next → plane on the device\n" in pointer_map(trace, 0).text
    assert "next → plane on the device  ✗ device address" in pointer_map(trace).text
    assert key_step(replace(trace, steps=steps[:2])) == 1


def test_a_pointer_that_the_host_has_mended_is_not_blamed_for_its_crash():
    copied = Step("copy", 1, 9, 1, pointers=(Pointer(9, "next", 2, 0x2000, fault="device-pointer-on-host"),))
    trace = Trace((TABLE, PLANE, Block(9, "host", "back", 0x9000, 8)), (copied, Step("access", 3, 2, failed=True)))
    assert "next →" not in pointer_map(trace).text


def test_a_host_array_gives_way_to_a_later_one_of_its_name():
    sent, fetched = Block(8, "host", "rows", 0x8000, 8), Block(9, "host", "rows", 0x9000, 8)
    trace = Trace((TABLE, sent, fetched), (Step("copy", 1, 1, 8), Step("copy", 2, 9, 1)))
    assert {"0x8000", "0x9000"} & set(words(pointer_map(trace, 1).svg)) == {"0x9000"}


def test_a_table_stands_above_what_it_points_to():
    steps = (LINKED[1], LINKED[0], LINKED[2])
    drawn = words(pointer_map(Trace((TABLE, PLANE), steps)).svg)
    assert drawn.index("table") < drawn.index("plane")
