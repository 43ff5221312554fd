# Generated from capz_bastion/install by `make generate`. Do not edit.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: bastiongrants.bastion.cluster.x-k8s.io
  labels:
    app.kubernetes.io/name: capz-bastion
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - bastion.cluster.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - bastiongrants
      scope: '*'
  variables:
  - name: me
    expression: request.userInfo.username
  - name: isNew
    expression: oldObject == null
  - name: user
    expression: object.spec.?user.orValue('')
  - name: userBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?user.orValue('''')'
  - name: approvedBy
    expression: object.spec.?approvedBy.orValue('')
  - name: approvedByBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?approvedBy.orValue('''')'
  - name: revokedBy
    expression: object.spec.?revokedBy.orValue('')
  - name: revokedByBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?revokedBy.orValue('''')'
  - name: publicKey
    expression: object.spec.?publicKey.orValue('')
  - name: publicKeyBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?publicKey.orValue('''')'
  - name: reason
    expression: object.spec.?reason.orValue('')
  - name: reasonBefore
    expression: 'oldObject == null ? '''' : oldObject.spec.?reason.orValue('''')'
  - name: targets
    expression: object.spec.?targets.orValue([])
  - name: targetsBefore
    expression: 'oldObject == null ? [] : oldObject.spec.?targets.orValue([])'
  - name: cidrs
    expression: object.spec.?cidrs.orValue([])
  - name: cidrsBefore
    expression: 'oldObject == null ? [] : oldObject.spec.?cidrs.orValue([])'
  - name: marks
    expression: '[object.metadata.?annotations[?''bastion.cluster.x-k8s.io/original-uid''].orValue(''''),
      object.metadata.?labels[?''velero.io/restore-name''].orValue('''')]'
  - name: marksBefore
    expression: '[oldObject.metadata.?annotations[?''bastion.cluster.x-k8s.io/original-uid''].orValue(''''),
      oldObject.metadata.?labels[?''velero.io/restore-name''].orValue('''')]'
  - name: isMoving
    expression: object.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  - name: wasMoving
    expression: oldObject != null && oldObject.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  - name: isOperator
    expression: authorizer.group('bastion.cluster.x-k8s.io').resource('bastions').namespace(request.namespace).check('create').allowed()
  - name: isRestored
    expression: variables.isNew && variables.marks.exists(mark, mark != '') && variables.isOperator
  - name: asksForMore
    expression: '!variables.isNew && (variables.reason != variables.reasonBefore || !variables.cidrs.all(cidr,
      cidr in variables.cidrsBefore) || (object.spec.expiresAt != oldObject.spec.expiresAt && timestamp(object.spec.expiresAt)
      > timestamp(oldObject.spec.expiresAt)))'
  - name: mayApprove
    expression: authorizer.requestResource.check('approve').allowed()
  validations:
  - expression: '!variables.isNew || variables.user in ['''', variables.me] || variables.isRestored'
    message: spec.user must be your own user name; `kubectl auth whoami` shows it
  - expression: variables.isNew || (variables.user == variables.userBefore && variables.publicKey == variables.publicKeyBefore
      && variables.targets == variables.targetsBefore)
    message: spec.user, spec.publicKey and spec.targets never change; create another grant
  - expression: variables.approvedBy == variables.approvedByBefore || variables.isRestored || (variables.approvedByBefore
      == '' && variables.approvedBy == variables.me && !(variables.user in ['', variables.me]) && variables.mayApprove)
    message: spec.approvedBy is set once, to your own name, on another person's grant; it needs the verb
      approve
  - expression: variables.revokedBy == variables.revokedByBefore || variables.isRestored || (variables.revokedByBefore
      == '' && variables.revokedBy == variables.me)
    message: spec.revokedBy is set once, to your own name
  - expression: '!variables.asksForMore || variables.user == variables.me || (variables.user == '''' &&
      (!variables.mayApprove || authorizer.requestResource.check(''create'').allowed()))'
    message: only the requester may extend a grant, add a source or change the reason; create your own
      grant
  - expression: '!variables.asksForMore || variables.approvedBy == '''''
    message: an approved grant can't be extended, or get another source or reason; create another grant
  - expression: variables.isNew || variables.marks == variables.marksBefore || (variables.isOperator &&
      (variables.isMoving || [0, 1].all(i, variables.marksBefore[i] in ['', variables.marks[i]])))
    message: the annotation bastion.cluster.x-k8s.io/original-uid and the label velero.io/restore-name
      never change
  - expression: variables.isMoving || !variables.wasMoving || variables.user == ''
    message: the annotation clusterctl.cluster.x-k8s.io/delete-for-move stays on a grant with a user;
      create another grant
  - expression: variables.isNew || ((('bastion.cluster.x-k8s.io/cleanup' in object.metadata.?finalizers.orValue([]))
      || !('bastion.cluster.x-k8s.io/cleanup' in oldObject.metadata.?finalizers.orValue([]))) && (!variables.isMoving
      || variables.wasMoving)) || variables.isOperator
    message: only someone who may create Bastions can remove our finalizer or mark a grant as moving
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: bastiongrants.bastion.cluster.x-k8s.io
  labels:
    app.kubernetes.io/name: capz-bastion
spec:
  policyName: bastiongrants.bastion.cluster.x-k8s.io
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capz-bastion-system-policy-reader
  labels:
    app.kubernetes.io/name: capz-bastion
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  resourceNames:
  - bastiongrants.bastion.cluster.x-k8s.io
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capz-bastion-system-policy-reader
  labels:
    app.kubernetes.io/name: capz-bastion
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capz-bastion-system-policy-reader
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
