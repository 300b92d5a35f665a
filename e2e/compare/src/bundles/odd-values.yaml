# YAML that parsers disagree about. Strings such as yEs and 1e999 are left to the unit tests: Fleet
# prints them without quotes, and they would be misread here.
booleans: [y, Y, yes, YES, n, NO, on, Off, True, "yes"]
nulls: [~, null, NULL, "", ]
empty:
integers: [010, 08, -010, 0o17, 0x1F, -0x1f, 0b101, 1_000, 1__0, +7, 0x, 0_, _1, 00, -0]
large: [9007199254740992, -9007199254740992]
floats: [1.0, 1., .5, -.5, +.5, 1e3, 1E-7, 1e21, 1.10, 1_0.5, .5_0, ., 1e, 1.2.3]
times: [2001-12-14, 2001-12-14T21:59:43Z, "12:30", 190:20:30]
tags: [!!str 1, !!int "2", !!float 3, !!bool "yes", !!null "", !mine 4, !!binary aGk=]
keys: {1: a, 010: b, 1.10: c, on: d, 1e6: e, 0.00001: f, "": g, 2001-12-14: h}
twice: {a: 1}
twice: {b: 2}
one: &one {a: 1, b: 1}
two: &two {b: 2, c: 2}
merged: {a: 0, <<: [*one, *two], c: 3}
alias: *one
text: "<a href='x'>&\u2028\t\x01\e\0 日本語 \U0001F600"
folded: >
  one
  two

  three
kept: |+
  one

stripped: |-
    one
plain: one
  two
url: http://example.com/a#b # comment
flow: {a: b,
c: d}
last: |
  no line feed follows
---
ignored: true
