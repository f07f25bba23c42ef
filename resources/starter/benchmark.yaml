# yaml-language-server: $schema=schemas/benchmark.schema.json
name: sums
models:
  - demo-small
  - demo-large
  # - { model: anthropic/claude-haiku-4.5, provider_order: [anthropic] }
defaults: { max_tokens: 1024 }
prompt:
  system: End your reply with the number.
  user: "{{ question }}"
dataset: { path: cases.jsonl }
graders:
  - { type: numeric, tolerance: 0.001 }
