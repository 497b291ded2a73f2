# kubectl -n argocd patch configmap argocd-cm --patch-file argocd-health.yaml
data:
  resource.customizations.health.skilltrial.dev_SkillEvaluation: &health |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for the operator"}
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "GatePassed" and condition.status == "False" then
        return {status = "Degraded", message = condition.message}
      end
    end
    local health = {Complete = "Healthy", Failed = "Degraded", Capped = "Degraded", Suspended = "Suspended"}
    return {status = health[status.phase] or "Progressing", message = status.message or status.phase}
  resource.customizations.health.skilltrial.dev_SkillSweep: *health
