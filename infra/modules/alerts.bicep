// Two rules over the lines that the job logs (src/util/log.ts).
param name string
param location string
param tags object
param monitoringId string
param schedule string
param email string

// The longest that the schedule can go between ticks. A list or a range counts as its whole hour or day, which errs
// towards a late alert and never a false one.
var fields = filter(split(schedule, ' '), field => !empty(field))
var minute = fields[1]
var hour = fields[2]
var minuteGap = minute == '*' ? 1 : startsWith(minute, '*/') && !contains(minute, ',') ? int(skip(minute, 2)) : 60
var hourGap = startsWith(hour, '*/') && !contains(hour, ',') ? int(skip(hour, 2)) : 24
var periodMinutes = hour == '*' ? minuteGap : hourGap * 60
var ticksEveryDay = join(skip(fields, 3), ' ') == '* * *'

// A rule's window has one of a few lengths, two days at most. Under 15 minutes, ingestion delay would pass for silence.
var windows = [
  { minutes: 15, duration: 'PT15M' }
  { minutes: 30, duration: 'PT30M' }
  { minutes: 45, duration: 'PT45M' }
  { minutes: 60, duration: 'PT1H' }
  { minutes: 180, duration: 'PT3H' }
  { minutes: 360, duration: 'PT6H' }
  { minutes: 1440, duration: 'P1D' }
  { minutes: 2880, duration: 'P2D' }
]
var silenceMinutes = min(max(3 * periodMinutes, 15), 2880)
var silenceWindow = filter(windows, window => window.minutes >= silenceMinutes)[0].duration

var entries = 'traces | where message startswith \'{"app":"spotcheck"\' | extend entry = parse_json(message)'

resource mail 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  tags: tags
  properties: {
    groupShortName: 'Spotcheck'
    enabled: true
    emailReceivers: empty(email) ? [] : [{ name: 'owner', emailAddress: email, useCommonAlertSchema: true }]
  }
}

resource raised 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = {
  name: '${name}-alert'
  location: location
  tags: tags
  properties: {
    displayName: 'Spotcheck raised an alert'
    description: 'The agent and the text are in the dimensions. The report has the detail.'
    enabled: true
    severity: 2
    scopes: [monitoringId]
    // The windows overlap so that a late line is still seen, and the mute keeps it from being mailed twice.
    evaluationFrequency: 'PT15M'
    windowSize: 'PT30M'
    muteActionsDuration: 'PT30M'
    autoMitigate: false
    // A new resource has no tables until its first line arrives.
    skipQueryValidation: true
    criteria: {
      allOf: [
        {
          query: '${entries} | where tostring(entry.event) == "alert" | project timestamp, agent = tostring(entry.agent), text = tostring(entry.message)'
          dimensions: [
            { name: 'agent', operator: 'Include', values: ['*'] }
            { name: 'text', operator: 'Include', values: ['*'] }
          ]
          timeAggregation: 'Count'
          operator: 'GreaterThan'
          threshold: 0
          failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
        }
      ]
    }
    actions: { actionGroups: [mail.id] }
  }
}

resource silent 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = {
  name: '${name}-silent'
  location: location
  tags: tags
  properties: {
    displayName: 'Spotcheck has had no successful tick'
    description: 'No tick has ended without a failure for ${silenceMinutes} minutes. See docs/troubleshooting.md.'
    // A schedule that skips days can be silent for longer than any window.
    enabled: ticksEveryDay
    severity: 1
    scopes: [monitoringId]
    evaluationFrequency: 'PT15M'
    windowSize: silenceWindow
    autoMitigate: true
    skipQueryValidation: true
    criteria: {
      allOf: [
        {
          query: '${entries} | where tostring(entry.event) == "tick_done" and timestamp > ago(${silenceMinutes}m) | project timestamp'
          timeAggregation: 'Count'
          operator: 'LessThan'
          threshold: 1
          failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
        }
      ]
    }
    actions: { actionGroups: [mail.id] }
  }
}
