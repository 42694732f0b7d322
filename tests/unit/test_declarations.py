"""The declarations of the codes, and the calls that use them."""

import ast
import importlib
from collections import Counter
from string import Formatter

import environment
import findings

from dsh_pm.diagnostics.finding import Diagnostic
from dsh_pm.operations import tool

TREES = {path: ast.parse(path.read_bytes()) for path in sorted((environment.ROOT / "dsh_pm").rglob("*.py"))}


def names_in(diagnostic):
    fields = (field for text in (diagnostic.message, diagnostic.hint) for _, field, _, _ in Formatter().parse(text))
    return {field.partition(".")[0] for field in fields if field}


def value_of(node, names):
    """What an expression such as NAME or general.NAME stands for in its module."""
    if isinstance(node, ast.Attribute):
        return getattr(value_of(node.value, names), node.attr, None)
    return names.get(node.id) if isinstance(node, ast.Name) else None


def declared(node, names):
    value = value_of(node, names)
    return value if isinstance(value, Diagnostic) else None


def expressions():
    for path, tree in TREES.items():
        if not path.name.startswith("__"):
            module = importlib.import_module(".".join(path.relative_to(environment.ROOT).with_suffix("").parts))
            for node in ast.walk(tree):
                yield path, node, vars(module)


def test_each_code_is_declared_once_and_explained():
    main = [each for each in tool.declarations() if not each.is_variant]
    assert [code for code, count in Counter(each.code for each in main).items() if count > 1] == []
    assert [each.code for each in main if len(each.explanation.split()) < 6] == []


def test_each_call_gives_the_values_that_its_message_needs():
    checked, faults = 0, []
    for path, node, names in expressions():
        if isinstance(node, ast.Call) and all(keyword.arg for keyword in node.keywords):
            is_refusal = isinstance(node.func, ast.Attribute) and node.func.attr == "refusal"
            if diagnostic := declared(node.func.value if is_refusal else node.func, names):
                checked += 1
                if missing := names_in(diagnostic) - {keyword.arg for keyword in node.keywords}:
                    faults.append(f"{path.name}:{node.lineno} lacks {missing}")
    assert faults == [] and checked > 100


def test_only_a_declaration_makes_a_finding():
    makers = {
        path.name
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "Finding"
    }
    assert makers == {"finding.py", "results.py"}  # The second makes the public copy of one.


def test_the_manual_is_current():
    assert findings.FILE.read_text("utf-8") == findings.page(), "run scripts/findings.py"
