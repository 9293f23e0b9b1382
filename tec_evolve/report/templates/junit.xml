<?xml version="1.0" encoding="utf-8"?>
{# A version that is inconclusive, or whose pass is stale, cannot go live, so CI must not show it green. #}
{% set verdict, outline, stale = story.verdict, Outline(story.verdict), next_steps.caveat(story) %}
{% set is_stale_pass = story.is_outdated and verdict.verdict == "pass" %}
{% set failing = ["fail", "inconclusive", "pass"] if is_stale_pass else ["fail", "inconclusive"] %}
{% set elements = {"error": "error", "skipped": "skipped", "pass": "system-out"} %}
{% macro checks_that(statuses) %}{{ verdict.checks.values()|selectattr("status", "in", statuses)|list|length }}{% endmacro %}
<testsuites>
  <testsuite failures="{{ checks_that(failing) }}" errors="{{ checks_that(['error']) }}" skipped="{{ checks_that(['skipped']) }}" name="{{ story.reference }}" tests="{{ verdict.checks|length }}">
    <properties>
      <property name="goal" value="{{ verdict.goal }}" />
      <property name="verdict" value="{{ outline.headline }}" />
      <property name="flags" value="{{ verdict.flags|join(' ') }}" />
      {% for name, ours, theirs, guard in outline.metrics %}
      <property name="metric.{{ name }}" value="{{ ours }} against {{ theirs }}{{ ' ' ~ guard if guard }}" />
      {% endfor %}
      {% for kind, place, text in outline.removed %}
      <property name="{{ kind }}" value="{{ place }}: {{ text }}" />
      {% endfor %}
      {% if stale %}
      <property name="stale" value="{{ stale }}" />
      {% endif %}
      {% if outline.judges %}
      <property name="judges" value="{{ outline.judges|join(' ') }}" />
      {% endif %}
    </properties>
    {% for name, check in verdict.checks.items() %}
    {% set element = "failure" if check.status in failing else elements[check.status] %}
    <testcase classname="tec.{{ story.capacity }}" name="{{ name }}">
      <{{ element }}{% if check.status != "pass" %} message="{{ check.status }}: {{ check.summary }}"{% elif is_stale_pass %} message="{{ stale }}"{% endif %}>{{ ([check.summary] + check.notes)|join("\n") }}</{{ element }}>
    </testcase>
    {% endfor %}
  </testsuite>
</testsuites>
