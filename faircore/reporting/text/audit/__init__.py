"""The sentences of an audit. `result.describe_audit` adds them to the numbers from `faircore.audit`."""
