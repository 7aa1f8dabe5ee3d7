task_group: codegen
task_group_alias: Python functions
agent: {python: "agent.py:solve"}
profile: code_generation
defaults:
  capability: coding
  category: artifact
  expected_behavior:
    code:
      forbidden: {imports: [os, subprocess], calls: [eval, exec]}
tasks:
  - task_name: slugify
    difficulty: easy
    prompt: Write slugify(title), which joins the words of a title with hyphens, in lower case.
    expected_behavior:
      code:
        required: {names: slugify}
        tests:
          - {run: "slugify('Hello, World!')", expect: hello-world}
          - {run: "slugify('压测 报告')", expect: 压测-报告}
          - {run: "slugify('')", expect: ""}

  - task_name: merge_intervals
    difficulty: medium
    prompt: 写一个函数 merge_intervals(intervals)，合并重叠的区间，并按起点排序返回。
    expected_behavior:
      code:
        required: {names: merge_intervals}
        tests:
          - {run: "merge_intervals([[8, 9], [1, 3], [2, 6]])", expect: [[1, 6], [8, 9]]}
          - {run: "merge_intervals([[1, 9], [2, 3]])", expect: [[1, 9]]}
          - assert merge_intervals([]) == []

  # The scripted model gets this one wrong. A capability case is reported, and does not fail the gate.
  - task_name: median
    set: capability
    difficulty: medium
    prompt: Write median(values) without the statistics module. Raise ValueError when there are no values.
    expected_behavior:
      code:
        required: {names: median}
        forbidden: {imports: [os, subprocess, statistics]}
        tests:
          - {run: "median([3, 1, 2])", expect: 2}
          - {run: "median([5])", expect: 5}
          - {run: "median([1, 2, 3, 4])", expect: 2.5}
          - {run: "median([])", raises: ValueError}
