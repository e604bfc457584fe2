tasks:
  - title: "A"
    completed: false # note
    parallel_group: 1
  - {title: B, completed: true}
  - title: C
    description: |
      text
