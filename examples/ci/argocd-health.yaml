# kubectl -n argocd patch configmap argocd-cm --patch-file argocd-health.yaml
data:
  resource.customizations.health.skilltrial.dev_SkillEvaluation: &health |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for the operator"}
    end
    local says_if_degraded = false
    for _, condition in ipairs(status.conditions or {}) do
      says_if_degraded = says_if_degraded or condition.type == "Degraded"
      local unhealthy = {GatePassed = "False", Degraded = "True"}
      if condition.status == unhealthy[condition.type] then
        return {status = "Degraded", message = condition.message}
      end
    end
    -- A sweep that the first release finished has only the count.
    if not says_if_degraded and status.skills ~= nil and (status.skills.failed or 0) > 0 then
      return {status = "Degraded", message = status.message}
    end
    local health = {Complete = "Healthy", Failed = "Degraded", Capped = "Degraded", Suspended = "Suspended"}
    return {status = health[status.phase] or "Progressing", message = status.message or status.phase}
  resource.customizations.health.skilltrial.dev_SkillSweep: *health
