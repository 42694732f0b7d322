"""The declarations in dsh_pm/diagnostics, and the calls that use them."""

import ast
import importlib
import re
from collections import Counter
from string import Formatter

import environment
import findings

from dsh_pm.diagnostics import registry
from dsh_pm.diagnostics.declaration import Diagnostic

TREES = {path: ast.parse(path.read_bytes()) for path in sorted((environment.ROOT / "dsh_pm").rglob("*.py"))}


def names_in(diagnostic):
    fields = (field for text in (diagnostic.message, diagnostic.hint) for _, field, _, _ in Formatter().parse(text))
    return {field.partition(".")[0] for field in fields if field}


def declared(node, modules):
    """The declaration behind an expression such as codes.NAME."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
        value = getattr(modules[node.value.id], node.attr, None)
        return value if isinstance(value, Diagnostic) else None
    return None


def expressions():
    for path, tree in TREES.items():
        nodes = list(ast.walk(tree))
        imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.module == "dsh_pm.diagnostics")
        modules = {
            alias.asname or alias.name: importlib.import_module(f"dsh_pm.diagnostics.{alias.name}")
            for node in imports
            for alias in node.names
        }
        yield from ((path, node, modules) for node in nodes if modules)


def test_each_code_is_declared_once_and_explained():
    main = [each for each in registry.declarations() if not each.is_variant]
    assert [code for code, count in Counter(each.code for each in main).items() if count > 1] == []
    assert [each.code for each in main if len(each.explanation.split()) < 6] == []


def test_each_call_gives_the_values_that_its_message_needs():
    checked, faults = 0, []
    for path, node, modules in expressions():
        if isinstance(node, ast.Call) and all(keyword.arg for keyword in node.keywords):
            is_refusal = isinstance(node.func, ast.Attribute) and node.func.attr == "refusal"
            if diagnostic := declared(node.func.value if is_refusal else node.func, modules):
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
    assert makers == {"declaration.py", "library.py"}  # The library's is the public copy of one.


def test_the_manual_is_current():
    assert findings.FILE.read_text("utf-8") == findings.page(), "run scripts/findings.py"


def test_a_test_names_each_code():
    """test_every_rule.py has a profile for each rule. Other codes are asserted where their command is tested."""
    text = "\n".join(path.read_text("utf-8") for path in (environment.ROOT / "tests").rglob("test_*.py"))
    assert [code for code in registry.codes() if not re.search(rf'["\[ ]{code}["\] ]', text)] == []
