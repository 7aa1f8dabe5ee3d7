retention_days: 20000   # so that this fixture does not expire
monitors:
  - name: budget
    expected_behavior: {limits: {max_tool_calls: 5}}
