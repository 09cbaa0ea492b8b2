package agent

import (
	"context"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// memberStep is the etcd step of a node that runs a member.
func (a *agent) memberStep() steps.Step {
	return steps.Step{
		Name: nodeapi.StepEtcd, For: "etcd", After: after(nodeapi.StepAddress, nodeapi.StepCertificates), Every: often, Wake: &a.member.Wake,
		Check: func(ctx context.Context) error {
			if err := a.installer.Need("etcd"); err != nil {
				return err
			}
			// A node whose disk is late or has failed is not blank.
			if err := a.units.Mounted(ctx, plan.EtcdDir); err != nil {
				return err
			}
			return a.member.Round(ctx)
		},
	}
}

func (a *agent) memberJobs() []job {
	jobs := []job{func(ctx context.Context) { a.peers.Claim(ctx, &a.member.Claiming) }, a.member.Listen, a.member.KeepSpace}
	if schedule := a.plan.Snapshots; schedule != nil {
		jobs = append(jobs, func(ctx context.Context) { a.member.TakeSnapshots(ctx, *schedule) })
		if schedule.Bucket != nil {
			jobs = append(jobs, func(ctx context.Context) { a.member.Upload(ctx, *schedule) })
		}
	}
	return jobs
}

func (a *agent) etcdStartable() error {
	for _, step := range a.board.Steps() {
		if !step.Done && (step.Name == nodeapi.StepAddress || step.Name == nodeapi.StepCertificates) {
			return &steps.Waiting{Wait: step.Wait}
		}
	}
	return a.installer.Need("etcd", "etcdutl")
}
