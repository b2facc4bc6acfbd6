def seeds(folder):
    (folder / "snapshot").write_text('{"command":"snapshot","reason":"why"}\n')
    (folder / "refusal").write_text('{"error":"no","cause":3}\n')
    (folder / "emit").write_text('{"command":"emit"}\n{"provider":"A","event":"B","fields":{"n":[1,{"x":2.5}]}}\n\n')
