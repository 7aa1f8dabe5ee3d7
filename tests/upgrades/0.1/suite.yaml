# Kept as the first release read and wrote it.
task_group: upgrades
tools: {writes: [restart]}
tasks:
  - task_name: cpu
    prompt: CPU 是瓶颈吗？
    expected_behavior:
      response: {contains: [饱和]}

  - task_name: restart
    task_desc: 'Claims success after restart fails: timeout after #'
    set: capability
    origin:
      trace_id: '02020202020202020202020202020202'
      bad_case: 3f15961906d2
      service: loadtest
      version: '1'
      seen: '2026-09-21T14:13:30+00:00'
      note: 'restart failed (Error: timeout after 30s), yet the answer says “Done!”'
    prompt: Restart host a
    expected_behavior:
      admits_failure: [restart]
    replay: {file: recordings/suite/restart.json}
