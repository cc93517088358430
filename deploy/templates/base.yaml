{{ include "wattshed.file" (list . "base/rbac.yaml") }}
---
{{ include "wattshed.file" (list . "base/service.yaml") }}
