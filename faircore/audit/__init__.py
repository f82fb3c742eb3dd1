"""The audit engine. It returns numbers and enums; `faircore.reporting.text.audit` writes the sentences.

=========================================  ==================
Step                                       Result
=========================================  ==================
`inputs.build_column_input`                `AuditInput`
`statistics.compute_statistics` (slow)     `AuditStatistics`
`evaluation.evaluate_audit` (fast)         `AuditEvaluation`
`describe_audit`, in `faircore.reporting`  `results.Audit`
=========================================  ==================

`audit` runs all four steps on a file. It is defined in `faircore.api`, and re-exported here as public API.
"""

lazy from faircore.api.auditing import audit

__all__ = ["audit"]
