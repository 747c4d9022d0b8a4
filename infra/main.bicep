targetScope = 'subscription'

@description('Names the resource group, rg-<name>, and tells deployments in one subscription apart.')
@minLength(1)
@maxLength(64)
param environmentName string = 'spotcheck'

@description('A region that offers Flex Consumption.')
param location string

@description('Resource id of the existing Foundry project, if one judges: /subscriptions/.../accounts/<account>/projects/<project>.')
param projectId string = ''

@description('Resource id of the existing Application Insights resource that holds the traces.')
param appInsightsId string

@description('Name of the model deployment that judges.')
param judgeModel string = ''

@description('SPOTCHECK_JUDGE_URL: the base URL of an OpenAI-compatible API that judges.')
param judgeUrl string = ''

@description('SPOTCHECK_JUDGE_MODEL: its model.')
param chatModel string = ''

@description('Resource id of the Key Vault secret that holds SPOTCHECK_JUDGE_KEY: .../vaults/<vault>/secrets/<secret>.')
param judgeKeyId string = ''

@description('Resource id of the Azure OpenAI account behind judgeUrl, for the job to call with its own identity.')
param judgeAccountId string = ''

@description('SPOTCHECK_AGENTS: names, or objects of settings. If empty, the agents are those of spotcheck.yaml.')
param agents array = []

@description('SPOTCHECK_DEFAULTS: settings for every agent.')
param defaults object = {}

@description('TRACE_LOOKBACK_HOURS, as text because it may be a fraction.')
param lookbackHours string = ''

@description('SPOTCHECK_SCHEDULE: NCRONTAB, in UTC.')
param schedule string = '0 */15 * * * *'

@description('SPOTCHECK_WEBHOOK_URL: where alerts are posted, or a Key Vault reference to that.')
@secure()
param webhookUrl string = ''

@description('The settings that agents name in webhookSetting, each with its URL or a Key Vault reference to that.')
@secure()
param agentWebhooks object = {}

@description('SPOTCHECK_WEB: serves the report behind Entra sign-in, once webClientId is given too.')
param web bool = false

@description('Client id of the Entra registration that people sign in with. scripts/register-web.ts makes one.')
param webClientId string = ''

@description('SPOTCHECK_WEB_URL, for a domain of your own or a sovereign cloud.')
param webUrl string = ''

@description('SPOTCHECK_LOGS_ENDPOINT, for a sovereign cloud.')
param logsEndpoint string = ''

@description('SPOTCHECK_LOGS_AUDIENCE, for a sovereign cloud.')
param logsAudience string = ''

@description('Who is mailed when an alert rule fires.')
param alertEmail string = ''

@description('How long runs, and the report\'s excerpts of them, are kept.')
@minValue(1)
param retentionDays int = 90

@description('The most instances that each function scales to.')
@minValue(1)
@maxValue(1000)
param maxInstances int = 4

@description('Grants Privileged Monitoring Data Reader, and turns storeContent off unless the settings turn it on.')
param readProtectedContent bool = false

@description('Writes verdicts and rates to the resource in appInsightsId, and adds a workbook that shows them.')
param writeScores bool = false

@description('Who is granted roles on the existing resources. Leave out whoever has them, or gets them another way.')
@allowed(['job-and-project', 'job', 'nobody'])
param grantRolesTo string = 'job-and-project'

@description('An { appInsightsId } for each further resource that the settings of an agent name, with its projectId if any.')
param furtherSources array = []

@description('Object ids of the users, groups and apps that may read results.')
param resultReaders array = []

var token = uniqueString(subscription().id, environmentName, location)
var name = 'spotcheck-${token}'
var tags = { 'azd-env-name': environmentName }

resource group 'Microsoft.Resources/resourceGroups@2023-07-01' = {
  name: 'rg-${environmentName}'
  location: location
  tags: tags
}

module identity 'modules/identity.bicep' = {
  scope: group
  name: 'identity'
  params: { name: name, location: location, tags: tags }
}

module storage 'modules/storage.bicep' = {
  scope: group
  name: 'storage'
  params: {
    name: 'spotcheck${token}'
    location: location
    tags: tags
    retentionDays: retentionDays
    jobPrincipalId: identity.outputs.principalId
    resultReaders: union(resultReaders, [])
  }
}

module monitoring 'modules/monitoring.bicep' = {
  scope: group
  name: 'monitoring'
  params: { name: name, location: location, tags: tags, jobPrincipalId: identity.outputs.principalId }
}

module alerts 'modules/alerts.bicep' = {
  scope: group
  name: 'alerts'
  params: {
    name: name
    location: location
    tags: tags
    monitoringId: monitoring.outputs.id
    schedule: schedule
    email: alertEmail
  }
}

module project 'modules/project.bicep' = if (!empty(projectId)) {
  scope: group
  name: 'project'
  params: { projectId: projectId }
}

var projectEndpoint = empty(projectId) ? '' : project.outputs.endpoint

module judgeKey 'modules/secret.bicep' = if (!empty(judgeKeyId)) {
  scope: group
  name: '${name}-judge-key'
  params: { id: judgeKeyId, jobPrincipalId: identity.outputs.principalId, grantRole: grantRolesTo != 'nobody' }
}

module judgeAccount 'roles/judge.bicep' = if (!empty(judgeAccountId) && grantRolesTo != 'nobody') {
  scope: group
  name: '${name}-judge'
  params: {
    accountId: judgeAccountId
    principalId: identity.outputs.principalId
    roleId: loadJsonContent('roles/ids.json')['Cognitive Services OpenAI User']
  }
}

var sources = union([{ projectId: projectId, appInsightsId: appInsightsId }], furtherSources)

// One at a time, as two sources may share an account or a workspace, and so an assignment.
@batchSize(1)
module roles 'roles/source.bicep' = [
  for (source, index) in sources: if (grantRolesTo != 'nobody') {
    scope: group
    name: '${name}-source-${index}'
    params: {
      projectId: source.?projectId ?? ''
      appInsightsId: source.appInsightsId
      jobPrincipalId: identity.outputs.principalId
      includeProject: grantRolesTo == 'job-and-project'
      readProtectedContent: readProtectedContent
    }
  }
]

module scores 'modules/scores.bicep' = if (writeScores) {
  scope: group
  name: '${name}-scores'
  params: {
    name: name
    location: location
    tags: tags
    appInsightsId: appInsightsId
    jobPrincipalId: identity.outputs.principalId
    grantRole: grantRolesTo != 'nobody'
  }
}

// Whoever holds this identity can act as the registration, so it has no role and nothing else uses it.
module signInIdentity 'modules/identity.bicep' = if (web) {
  scope: group
  name: 'sign-in-identity'
  params: { name: '${name}-sign-in', location: location, tags: tags }
}

// The route is switched on only together with its sign-in.
var isServed = web && !empty(webClientId)
var address = empty(webUrl) ? 'https://${name}.azurewebsites.net' : webUrl
var issuer = '${environment().authentication.loginEndpoint}${tenant().tenantId}/v2.0'

module app 'modules/app.bicep' = {
  scope: group
  name: 'app'
  params: {
    name: name
    location: location
    tags: tags
    maxInstances: maxInstances
    identityId: identity.outputs.id
    signInIdentityId: web ? signInIdentity.outputs.id : ''
    clientId: identity.outputs.clientId
    storageName: storage.outputs.name
    packageContainer: storage.outputs.packageContainer
    monitoringName: monitoring.outputs.name
    agents: agents
    // Content that its table protects is not copied to a place with other readers, unless the user says so.
    defaults: union(readProtectedContent ? { storeContent: false } : {}, defaults)
    webhookUrl: webhookUrl
    agentWebhooks: agentWebhooks
    appInsightsId: appInsightsId
    writeScores: writeScores
    settings: {
      AZURE_AI_PROJECT_ENDPOINT: projectEndpoint
      AZURE_AI_MODEL_DEPLOYMENT_NAME: judgeModel
      SPOTCHECK_JUDGE_URL: judgeUrl
      SPOTCHECK_JUDGE_MODEL: chatModel
      SPOTCHECK_JUDGE_KEY: empty(judgeKeyId) ? '' : judgeKey.outputs.reference
      APPINSIGHTS_RESOURCE_ID: appInsightsId
      TRACE_LOOKBACK_HOURS: lookbackHours
      SPOTCHECK_SCHEDULE: schedule
      SPOTCHECK_LOGS_ENDPOINT: logsEndpoint
      SPOTCHECK_LOGS_AUDIENCE: logsAudience
      SPOTCHECK_WEB: isServed ? 'true' : ''
      SPOTCHECK_WEB_URL: isServed ? address : webUrl
      OVERRIDE_USE_MI_FIC_ASSERTION_CLIENTID: web ? signInIdentity.outputs.clientId : ''
    }
  }
}

module signIn 'modules/sign-in.bicep' = if (isServed) {
  scope: group
  name: 'sign-in'
  params: { appName: app.outputs.name, clientId: webClientId, issuer: issuer }
}

output AZURE_RESOURCE_GROUP string = group.name
output AZURE_FUNCTION_APP_NAME string = app.outputs.name
output AZURE_AI_PROJECT_ENDPOINT string = projectEndpoint
output SPOTCHECK_STORAGE string = storage.outputs.name
output JOB_PRINCIPAL_ID string = identity.outputs.principalId
output WEB_URL string = web ? address : ''
output WEB_ISSUER string = web ? issuer : ''
output WEB_PRINCIPAL_ID string = web ? signInIdentity.outputs.principalId : ''
