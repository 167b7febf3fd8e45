# kubectl patch configmap argocd-cm --namespace argocd --patch-file argocd.yaml
data:
  resource.customizations.health.machineconfiguration.openshift.io_MachineConfigPool: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local degraded, updated = conditions.Degraded, conditions.Updated
    if status.observedGeneration ~= obj.metadata.generation or updated == nil then
      return {status = "Progressing", message = "The controller has yet to see this pool"}
    end
    if degraded ~= nil and degraded.status == "True" then
      return {status = "Degraded", message = degraded.message}
    end
    local suspended = {Paused = true, OutsideMaintenanceWindow = true, NodesExcluded = true}
    if (obj.spec or {}).paused == true or suspended[updated.reason or ""] then
      return {status = "Suspended", message = updated.message}
    end
    if updated.status == "True" then
      return {status = "Healthy", message = updated.message}
    end
    return {status = "Progressing", message = (conditions.Updating or updated).message}
  resource.customizations.health.millwright.dev_NodeConfig: |
    local status = obj.status or {}
    local condition = (status.conditions or {})[1]
    if status.observedGeneration ~= obj.metadata.generation or condition == nil then
      return {status = "Progressing", message = "The controller has yet to see this config"}
    end
    if condition.type == "Success" then
      return {status = "Healthy", message = condition.message}
    end
    return {status = "Degraded", message = condition.message}
