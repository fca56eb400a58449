from downslope.cli.frame import compile_notice, printable
from downslope.engine.runtime.plan import Plan


def test_control_characters_are_spelled_out():
    assert printable("é\x1b[31m\n\u202e港") == "é\\x1b[31m\\n\\u202e港"


def test_compiling_is_announced_once(capsys):
    def first(part, x):
        x[0, 0] = 1.25

    def second(part, x):
        x[0, 0] = 2.25

    plan = Plan("float32")
    for kernel in (first, second):
        plan.call(kernel, plan.batch(1))
    with compile_notice():
        plan.run()
    assert capsys.readouterr().err.count("Compiling") == 1
