package osinstall

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	reportTimeout   = 5 * time.Second
	failureAttempts = 3
)

func (in *Installer) say(format string, args ...any) {
	fmt.Fprintf(in.console, "rekindle: %s\n", fmt.Sprintf(format, args...))
}

func (in *Installer) progress(ctx context.Context, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	in.say("%s", message)
	_ = in.post(ctx, plan.InstallRunning, message) // the next line makes up for a lost one
}

// reportFailure tells the server. The caller tells the console.
func (in *Installer) reportFailure(ctx context.Context, cause error) {
	err := in.post(context.WithoutCancel(ctx), plan.InstallFailed, cause.Error())
	for tries := 1; err != nil && tries < failureAttempts && sleep(ctx, in.pace.retry) == nil; tries++ {
		err = in.post(ctx, plan.InstallFailed, cause.Error())
	}
	if err != nil {
		in.say("%s could not be told of the failure: %v", hostOf(in.reportURL), err)
	}
}

// reportDone does not give up: a machine that stayed armed would be wiped again at its next boot.
func (in *Installer) reportDone(ctx context.Context, message string) error {
	in.say("%s", message)
	var told time.Time
	for {
		err := in.post(ctx, plan.InstallDone, message)
		if err == nil {
			return nil
		}
		if time.Since(told) > 3*in.pace.progress {
			in.say("waiting to tell %s that the install is done: %v; check that rekindle serve runs there", hostOf(in.reportURL), err)
			told = time.Now()
		}
		if err := sleep(ctx, in.pace.retry); err != nil {
			return fmt.Errorf("the disk is written, but the machine may still be armed: %w", err)
		}
	}
}

// post fails only if the server may not have taken the report. One that refuses it no longer
// has the machine armed.
func (in *Installer) post(ctx context.Context, state plan.InstallState, message string) error {
	if in.reportURL == "" {
		return nil
	}
	body, err := json.Marshal(plan.InstallReport{State: state, Message: message})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, in.reportURL, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := in.client.Do(req)
	if err != nil {
		return withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError {
		return answerOf(resp)
	}
	return nil
}
