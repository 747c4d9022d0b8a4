// Serves both azd and plain az. Unlike a parameters.json, whose text azd substitutes, it leaves quotes in values intact.
using 'main.bicep'

// A blank variable counts as unset, as in the app: pipelines pass a variable that nobody defined as empty text.
var given = {
  environmentName: trim(readEnvironmentVariable('AZURE_ENV_NAME', ''))
  defaults: trim(readEnvironmentVariable('SPOTCHECK_DEFAULTS', ''))
  schedule: trim(readEnvironmentVariable('SPOTCHECK_SCHEDULE', ''))
  retentionDays: trim(readEnvironmentVariable('DEPLOY_RETENTION_DAYS', ''))
  maxInstances: trim(readEnvironmentVariable('DEPLOY_MAX_INSTANCES', ''))
  readProtectedContent: trim(readEnvironmentVariable('DEPLOY_READ_PROTECTED_CONTENT', ''))
  writeScores: trim(readEnvironmentVariable('DEPLOY_WRITE_SCORES', ''))
  grantRolesTo: trim(readEnvironmentVariable('DEPLOY_GRANT_ROLES_TO', ''))
  furtherSources: trim(readEnvironmentVariable('DEPLOY_FURTHER_SOURCES', ''))
  webhooks: trim(readEnvironmentVariable('DEPLOY_WEBHOOKS', ''))
  web: trim(readEnvironmentVariable('SPOTCHECK_WEB', ''))
  readers: trim(readEnvironmentVariable('DEPLOY_RESULT_READERS', ''))
}

param environmentName = empty(given.environmentName) ? 'spotcheck' : given.environmentName
param location = readEnvironmentVariable('AZURE_LOCATION')

param appInsightsId = readEnvironmentVariable('APPINSIGHTS_RESOURCE_ID')

param judgeUrl = trim(readEnvironmentVariable('SPOTCHECK_JUDGE_URL', ''))
param chatModel = trim(readEnvironmentVariable('SPOTCHECK_JUDGE_MODEL', ''))
var foundry = {
  AZURE_AI_PROJECT_ID: trim(readEnvironmentVariable('AZURE_AI_PROJECT_ID', ''))
  AZURE_AI_MODEL_DEPLOYMENT_NAME: trim(readEnvironmentVariable('AZURE_AI_MODEL_DEPLOYMENT_NAME', ''))
}
// Without a chat judge these two are required. Reading an unset one from this object stops the deployment, by name.
var required = toObject(filter(items(foundry), one => !empty(one.value)), one => one.key, one => one.value)
param projectId = empty(judgeUrl) ? required.AZURE_AI_PROJECT_ID : foundry.AZURE_AI_PROJECT_ID
param judgeModel = empty(chatModel) ? required.AZURE_AI_MODEL_DEPLOYMENT_NAME : foundry.AZURE_AI_MODEL_DEPLOYMENT_NAME
param judgeKeyId = trim(readEnvironmentVariable('DEPLOY_JUDGE_KEY_ID', ''))
param judgeAccountId = trim(readEnvironmentVariable('DEPLOY_JUDGE_ACCOUNT_ID', ''))

// JSON is parsed here, so a mistake in it stops the deployment before anything is made.
var agentsText = trim(readEnvironmentVariable('SPOTCHECK_AGENTS', ''))
var agentNames = filter(map(split(agentsText, [',', '\n']), name => trim(name)), name => !empty(name))
param agents = json(contains(['[', '{', '"'], take(agentsText, 1)) ? agentsText : string(agentNames))
param defaults = json(empty(given.defaults) ? '{}' : given.defaults)
param lookbackHours = readEnvironmentVariable('TRACE_LOOKBACK_HOURS', '')
param schedule = empty(given.schedule) ? '0 */15 * * * *' : given.schedule
param webhookUrl = readEnvironmentVariable('SPOTCHECK_WEBHOOK_URL', '')
param agentWebhooks = json(empty(given.webhooks) ? '{}' : given.webhooks)
param web = bool(empty(given.web) ? 'false' : given.web)
param webClientId = trim(readEnvironmentVariable('DEPLOY_WEB_CLIENT_ID', ''))
param webUrl = trim(readEnvironmentVariable('SPOTCHECK_WEB_URL', ''))
param logsEndpoint = readEnvironmentVariable('SPOTCHECK_LOGS_ENDPOINT', '')
param logsAudience = readEnvironmentVariable('SPOTCHECK_LOGS_AUDIENCE', '')

param alertEmail = readEnvironmentVariable('DEPLOY_ALERT_EMAIL', '')
param retentionDays = int(empty(given.retentionDays) ? '90' : given.retentionDays)
param maxInstances = int(empty(given.maxInstances) ? '4' : given.maxInstances)
param readProtectedContent = bool(empty(given.readProtectedContent) ? 'false' : given.readProtectedContent)
param writeScores = bool(empty(given.writeScores) ? 'false' : given.writeScores)
// any(), as the compiler would hold the blank of the branch not taken against the allowed values. Azure still checks them.
param grantRolesTo = any(empty(given.grantRolesTo) ? 'job-and-project' : given.grantRolesTo)
param furtherSources = json(empty(given.furtherSources) ? '[]' : given.furtherSources)

// azd sets AZURE_PRINCIPAL_ID to whoever deploys.
var readersText = empty(given.readers) ? readEnvironmentVariable('AZURE_PRINCIPAL_ID', '') : given.readers
param resultReaders = filter(map(split(readersText, ','), id => trim(id)), id => !empty(id))
