SMALL_TALK = (
    "Ann: Well, yes, I suppose that we could leave it as it is for now, and see how it goes, number {}."
)


def test_what_follows_a_match_is_retrieved_though_it_does_not_name_the_subject(build):
    lines = [
        " ".join([SMALL_TALK.format(n), *["So be it, then, if all of us agree."] * 18]) for n in range(24)
    ]
    lines[12] = lines[12].replace("Well, yes", "Now to the turbine gearbox. The turbine gearbox leaks")
    index = build([{"id": "meeting", "text": "\n\n".join(lines)}])
    passages = index.retrieve("What was said about the turbine gearbox?", k=6)
    assert "gearbox" in passages[0].text
    after = sorted(
        (p for p in index.retrieve("gearbox", k=99) if p.start_char > passages[0].start_char),
        key=lambda p: p.start_char,
    )
    assert {p.text_unit_id for p in after[:2]} <= {p.text_unit_id for p in passages}
    assert len({p.text_unit_id for p in passages}) == 6
    assert [p.score for p in passages] == sorted((p.score for p in passages), reverse=True)
    assert index.retrieve("What was said about the turbine gearbox?", k=4) == passages[:4]
