package agents

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/agent/resource"
	"github.com/fermata/fermata/internal/agent/toolbox"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

type mcpRoutes struct{ box *toolbox.Box }

// MountMCPs adds the routes under /mcps/.
func (rt *Router) MountMCPs(box *toolbox.Box) {
	m := mcpRoutes{box}
	rt.handle("GET /mcps", toRead, m.list)
	rt.handle("POST /mcps", toChange, func(r request) error {
		return m.save(r, nil, http.StatusCreated, "MCP created successfully")
	})
	rt.handle("POST /mcps/connect", toChange, m.try)
	rt.handle("POST /mcps/connect/tools", toChange, m.try)
	rt.handle("GET /mcps/{id}", toRead, func(r request) error {
		return replyByID("MCP retrieved successfully", box.Server, m.showFor(r))(r)
	})
	rt.handle("PUT /mcps/{id}", toChange, m.update)
	rt.handle("PATCH /mcps/{id}", toChange, m.update)
	rt.handle("DELETE /mcps/{id}", toChange, replyByID("MCP deleted successfully", box.DeleteServer, showMCP))
	rt.handle("POST /mcps/{id}/restore", toChange, replyByID("MCP restored successfully", box.RestoreServer, showMCP))
	rt.handle("GET /mcps/{id}/tools", toRead, replyByID("MCP tools retrieved successfully", box.ServerTools, showMCPTools))
}

func (m mcpRoutes) list(r request) error {
	servers, err := m.box.Servers(r.Context(), r.caller)
	if err != nil {
		return err
	}
	name := strings.ToLower(r.URL.Query().Get("name"))
	servers = slices.DeleteFunc(servers, func(s *toolbox.Server) bool { return !strings.Contains(strings.ToLower(s.Name), name) })
	return replyList(r, "MCPs retrieved successfully", servers, m.showFor(r))
}

func (m mcpRoutes) update(r request) error {
	old, err := m.box.Server(r.Context(), r.caller, r.id())
	if err != nil {
		return err
	}
	return m.save(r, old, http.StatusOK, "MCP updated successfully")
}

// save stores an MCP server. One that cannot be reached is still stored, with a warning in the reply.
func (m mcpRoutes) save(r request, old *toolbox.Server, status int, message string) error {
	server, err := readMCP(r, old)
	if err != nil {
		return err
	}
	saved, err := m.box.SaveServer(r.Context(), r.caller, server)
	if err != nil {
		return err
	}
	shown := showMCP(saved)
	if _, err := m.box.ServerTools(r.Context(), r.caller, saved.ID); err != nil {
		shown["warning"], message = err.Error(), message+", but its tools could not be listed"
	}
	return r.reply(status, message, shown)
}

func (m mcpRoutes) try(r request) error {
	server, err := readMCP(r, nil)
	if err != nil {
		return err
	}
	tools, err := m.box.Try(r.Context(), server.Access)
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, "MCP connection successful", showMCPTools(tools))
}

// An mcpBody describes an MCP server.
type mcpBody struct {
	metaFields
	Name        string `json:"name"`
	Description string `json:"description"`
	Metadata    fields `json:"mcp_metadata"`
	Transport   string `json:"transport"`
	Config      struct {
		URL     string          `json:"url"`
		Command json.RawMessage `json:"command"`
	} `json:"config"`
	Authentication toolbox.Authentication `json:"authentication"`

	Type    unread `json:"type"`
	Source  unread `json:"source"`
	Tools   unread `json:"tools"`
	Warning unread `json:"warning"`
}

// readMCP reads an MCP server from the request. Omitted fields keep their values from old, which may be nil.
func readMCP(r request, old *toolbox.Server) (s toolbox.Server, err error) {
	given, err := r.fields()
	if err != nil {
		return s, err
	}
	var kept object
	if old != nil {
		kept, s.Meta = showMCP(old), old.Meta
	}
	var body mcpBody
	if _, err := r.decodeOver(kept, given, &body); err != nil {
		return s, err
	}
	if body.Config.Command != nil || body.Transport == "stdio" {
		return s, resource.Invalid("config", "a server that is added at run time cannot be a command").
			WithHint("Give its config.url, or have the operator add it to the config file.")
	}
	s.Name, s.Description = body.Name, body.Description
	s.Access = toolbox.Access{URL: body.Config.URL, Transport: body.Transport, Authentication: body.Authentication}
	if body.Metadata != nil {
		s.Metadata = codec.MustMarshal(body.Metadata)
	}
	return s, nil
}

// showFor returns showMCP, extended with the last listed tools if the request has include=tools.
func (m mcpRoutes) showFor(r request) func(*toolbox.Server) object {
	withTools := r.URL.Query().Get("include") == "tools"
	return func(s *toolbox.Server) object {
		shown := showMCP(s)
		if withTools {
			tools, _ := m.box.KnownTools(s)
			shown["tools"] = showMCPTools(tools)["tools"]
		}
		return shown
	}
}

func showMCP(s *toolbox.Server) object {
	shown := showMeta(s.Meta)
	shown["description"], shown["mcp_metadata"], shown["source"] = s.Description, s.Metadata, s.Source()
	shown["config"], shown["authentication"], shown["transport"] = object{"url": s.Access.URL}, s.Access.Authentication, nullIfZero(s.Access.Transport)
	return shown
}

func showMCPTools(tools []protocol.ToolDefinition) object {
	return object{"tools": each(tools, func(tool protocol.ToolDefinition) object {
		return object{"name": tool.Name, "description": tool.Description, "args_schema": tool.InputSchema}
	})}
}
