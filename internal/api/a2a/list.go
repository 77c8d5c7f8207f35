package a2a

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/fermata/fermata/internal/agent"
	"github.com/fermata/fermata/protocol"
)

const (
	defaultPageSize, maxPageSize = 50, 100
	cursorPrefix                 = "before-"
)

// A row is a task in a listing.
type row struct {
	*ticket
	state  a2a.TaskState
	at     time.Time // the status's timestamp
	cursor string    // sorts by time, and serves as a page token
}

func (h *handler) row(t *ticket, run *agent.Run) *row {
	status := h.status(t, run)
	return &row{t, status.State, *status.Timestamp, fmt.Sprintf("%s%015d-%s", cursorPrefix, status.Timestamp.UnixMilli(), t.ID)}
}

func (h *handler) ListTasks(ctx context.Context, request *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	page, err := h.list(ctx, request)
	return page, translate(err)
}

func (h *handler) list(ctx context.Context, request *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	size := cmp.Or(request.PageSize, defaultPageSize)
	switch err := h.checkRequest(request.HistoryLength); {
	case err != nil:
		return nil, err
	case size < 1 || size > maxPageSize:
		return nil, invalid("pageSize must be from 1 to %d", maxPageSize)
	case request.PageToken != "" && !strings.HasPrefix(request.PageToken, cursorPrefix):
		return nil, invalid("pageToken must be the nextPageToken of an earlier page")
	}
	rows, err := h.rows(ctx, request.ContextID)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(r *row) bool {
		return r.state != cmp.Or(request.Status, r.state) || request.StatusTimestampAfter != nil && r.at.Before(*request.StatusTimestampAfter)
	})
	page := &a2a.ListTasksResponse{Tasks: []*a2a.Task{}, TotalSize: len(rows), PageSize: size}
	if request.PageToken != "" {
		rows = slices.DeleteFunc(rows, func(r *row) bool { return r.cursor >= request.PageToken })
	}
	if len(rows) > size {
		rows, page.NextPageToken = rows[:size], rows[size-1].cursor
	}
	for _, r := range rows {
		run, err := h.Agents.Run(ctx, h.caller, r.RunID)
		if code := protocol.CodeOf(err); code == protocol.CodeNotFound || code == protocol.CodeForbidden { // pruned, or hidden from this key
			continue
		} else if err != nil {
			return nil, err
		}
		task := h.task(r.ticket, run, request.HistoryLength)
		if !request.IncludeArtifacts {
			task.Artifacts = nil
		}
		page.Tasks = append(page.Tasks, task)
	}
	return page, nil
}
