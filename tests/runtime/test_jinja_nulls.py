"""A template that reads ``ssis`` may do anything with NULL but spell it."""

import pytest
from jinja2 import DictLoader
from jinja2.nativetypes import NativeEnvironment
from jinja2.sandbox import SandboxedEnvironment

from airflow_ssis_provider.exceptions import NullTemplateError
from airflow_ssis_provider.runtime.jinja_nulls import RefuseNull


def render(text, value, kind=SandboxedEnvironment):
    variables = {"x": value, "row": {"a": value}, "many": ["a", value]}
    return kind(extensions=[RefuseNull]).from_string(text).render(ssis=variables, is_null=lambda each: each is None)


@pytest.mark.parametrize("kind", [SandboxedEnvironment, NativeEnvironment])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-{{ ssis.x }}", "-b"),
        ("-{{ ssis.row.a }}", "-b"),
        ("{{ 'a' ~ ssis['x'] }}", "ab"),
        ("{{ ssis.x | upper }}", "B"),
        ("{{ ssis.x | string }}", "b"),
        ("z{{ ssis.x | int }}", "z0"),
        ("{{ ssis.many | join('/') }}", "a/b"),
        ("{{ ssis.many | map('upper') | join }}", "AB"),
        ("{{ {'q': ssis.x} | urlencode }}", "q=b"),
        ("-{{ [ssis.x] }}.", "-['b']."),
        ("-{{ {'k': (1, ssis.row)} }}", "-{'k': (1, {'a': 'b'})}"),
        ("z{{ ssis.many | string | length }}", "z10"),
        ("z{{ [ssis.many] | join }}", "z['a', 'b']"),
        ("{{ [ssis.row] | join(',', attribute='a') }}", "b"),
        ("{{ 'a%(a)s' % ssis.row }}", "ab"),
        ("{{ 'a%s' % ssis.x }}", "ab"),
        ("{{ '%s%s' % ('a', ssis.x) }}", "ab"),
        ("{{ 'a{}'.format(ssis.x) }}", "ab"),
        ("{{ 'a%(v)s' | format(v=ssis.x) }}", "ab"),
        ("{{ 'aq' | replace('q', ssis.x) }}", "ab"),
        ("{% set y = ssis.x %}a{{ y }}", "ab"),
        ("{% for each in ssis.many %}{{ each }}{% endfor %}", "ab"),
        ("{% filter upper %}a{{ ssis.x }}{% endfilter %}", "AB"),
    ],
)
def test_null_is_not_spelt(kind, text, expected):
    assert render(text, "b", kind) == expected
    with pytest.raises(NullTemplateError):
        render(text, None, kind)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ ssis.x or 'a' }}", "a"),
        ("{{ ssis.x | default('a', true) }}", "a"),
        ("{{ ssis.row | tojson }}", '{"a": null}'),
        ("{{ is_null(ssis.x) }}", "True"),
        ("{% if ssis.x is none %}NULL{% else %}'{{ ssis.x }}'{% endif %}", "NULL"),
        ("{{ ssis.many | select | join }}", "a"),
        ("{{ ssis.many | length }}{{ ssis.many | first }}", "2a"),
        ("{{ [{'a': ssis.x, 'b': 1}] | join(',', 'b') }}", "1"),
        ("{{ none }}", "None"),
    ],
)
def test_null_can_be_tested_and_replaced(text, expected):
    assert render(text, None) == expected


def test_an_imported_macro_does_not_spell_it_either():
    loader = DictLoader({"quoting": "{% macro quote(v) %}'{{ v }}'{% endmacro %}"})
    environment = SandboxedEnvironment(extensions=[RefuseNull], loader=loader)
    template = environment.from_string("{% import 'quoting' as q %}{{ q.quote(ssis) }}")
    assert template.render(ssis="a") == "'a'"
    with pytest.raises(NullTemplateError):
        template.render(ssis=None)


def test_a_native_template_gives_null_itself():
    assert render("{{ ssis.x }}", None, NativeEnvironment) is None
    assert render("{{ [ssis.x] }}", None, NativeEnvironment) == [None]
