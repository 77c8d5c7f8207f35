package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/policy"
	"github.com/fermata/fermata/internal/source/scripts/cron"
	"github.com/fermata/fermata/protocol"
)

// A Script is a file that is offered as a tool.
type Script struct {
	// JavaScript or TypeScript. It reads its arguments as its context, or as the parameter of an exported function.
	File string `key:"file,required" as:"path"`
	// What search and declarations show.
	Description string `key:"description,required"`
	// The JSON Schema of the arguments. No `${NAME}` is replaced in it. Default: any object.
	Input json.RawMessage `key:"input"`
	// A JSON Schema, which only describes the result. Default: learned from results.
	Output json.RawMessage `key:"output"`
	// The tools that it may call unasked, even those that its caller's key does not reach.
	Allow []Right `key:"allow"`
	// Runs it at set times.
	Schedule *Schedule `key:"schedule"`
	// Runs it for each signed `POST` to `/hooks/SOURCE.NAME`.
	Hook *Hook `key:"hook"`
}

// A Right lets a saved script call a tool unasked.
type Right struct {
	// `shop.refund`, or `shop.get*`, by the tool's own name. A right with no `when` may be written as this alone.
	Tool string `key:"tool,required,short"`
	// A condition, as in a policy rule, such as `args.amount <= 20`. Default: any call.
	When string `key:"when"`
	// Place is where a file has it, for a mistake that shows only once the sources are known.
	Place string
}

// A Schedule starts a saved script at set times.
type Schedule struct {
	// Five fields, or six with seconds first; `@daily` and the like; or `@every 10m`. `schedule: LINE` is short for this.
	Cron string `key:"cron,required,short" as:"cron"`
	// An IANA name, such as `Europe/Zurich`. Default: `UTC`.
	Timezone string `key:"timezone" as:"timezone"`
	// Whose executions the runs are, with whose linked accounts. Default: `admin`.
	User string `key:"user"`
}

// A Hook starts a saved script when another system posts to it.
type Hook struct {
	// Checks each delivery's Standard Webhooks or GitHub signature. At least 16 characters.
	Secret string `key:"secret,required"`
	// Whose executions the runs are, with whose linked accounts. Default: `admin`.
	User string `key:"user"`
}

// Rights returns Allow as policy takes it.
func (s *Script) Rights() (rights []protocol.Right) {
	for _, right := range s.Allow {
		rights = append(rights, protocol.Right{Tool: right.Tool, When: right.When})
	}
	return rights
}

// validate is for a Go program. A file's reader checks each part, at its line.
func (s *Script) validate() (err error) {
	part := func(name string, mistake error) {
		if mistake != nil && err == nil {
			err = fmt.Errorf("has %s that %w", name, mistake)
		}
	}
	for _, right := range s.Allow {
		part("a right", right.Validate())
	}
	if s.Schedule != nil {
		part("a schedule", s.Schedule.Validate())
	}
	if s.Hook != nil {
		part("a hook", s.Hook.Validate())
	}
	return err
}

// Validate checks the form of the name, and the condition.
func (r *Right) Validate() error {
	return policy.CheckRight(protocol.Right{Tool: r.Tool, When: r.When})
}

// Validate checks the line, the zone and the user.
func (s *Schedule) Validate() error {
	return cmp.Or(errorOf(cron.Parse(s.Cron, s.Timezone)), checkRunsAs(s.User))
}

// Validate checks the secret and the user.
func (h *Hook) Validate() error {
	if len(strings.TrimPrefix(h.Secret, "whsec_")) < 16 {
		return errors.New(`needs a secret of at least 16 characters, as from: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return checkRunsAs(h.User)
}

func checkRunsAs(user string) error {
	if user != "" && !auth.IsName(user) {
		return errors.New("has a user that is not 1 to 255 bytes of printable text, with no space at either end")
	}
	return nil
}
