package promptfile

import (
	"cmp"
	"fmt"
	"slices"
)

func (p piece) isCall() bool {
	return p.Type == "tool_use" || p.Type == "function_call" || given(p.FunctionCall)
}

func (p piece) isResult() bool {
	return p.Type == "tool_result" || p.Type == "function_call_output" || given(p.FunctionResponse)
}

// addToolPiece adds a call or a result, and ignores any other piece.
func (c *chat) addToolPiece(p piece) {
	switch {
	case p.isCall():
		c.call(p)
	case p.isResult():
		c.result(cmp.Or(p.ToolUseID, p.CallID), firstGiven(p.Content, p.Output, as[piece](p.FunctionResponse).Response))
	}
}

// call adds a call to the assistant's turn, which it starts if need be.
func (c *chat) call(p piece) {
	c.calls++
	// Mistral's chat templates want an ID of nine letters and digits.
	call := ToolCall{ID: cmp.Or(p.CallID, p.ID, fmt.Sprintf("call%05d", c.calls)), Type: "function"}
	if inner := firstGiven(p.Function, p.FunctionCall); inner != nil {
		p = as[piece](inner)
	}
	call.Function.Name = p.Name
	call.Function.Arguments = cmp.Or(spelled(firstGiven(p.Arguments, p.Args, p.Input)), "{}")
	if len(c.messages) == 0 || c.messages[len(c.messages)-1].Role != roleAssistant {
		c.say(roleAssistant, "")
	}
	last := &c.messages[len(c.messages)-1]
	last.ToolCalls, c.unanswered = append(last.ToolCalls, call), append(c.unanswered, call.ID)
}

// result adds a tool's message. Without an ID it answers the oldest open call.
func (c *chat) result(id string, content value) {
	if id == "" && len(c.unanswered) > 0 {
		id = c.unanswered[0]
	}
	c.unanswered = slices.DeleteFunc(c.unanswered, func(open string) bool { return open == id })
	text := spelled(content)
	if parts := list(content); kind(content) == "array" && len(parts) > 0 && isContentPart(parts[0]) {
		text = plainText(content)
		c.mediaDropped = c.mediaDropped || slices.ContainsFunc(parts, func(part value) bool { return plainText(part) == "" })
	}
	c.messages = append(c.messages, Message{Role: roleTool, Content: text, ToolCallID: id})
}

// isContentPart tells a part of a message from an item of a tool's own data.
func isContentPart(v value) bool {
	types := []string{"text", "input_text", "output_text", "image", "image_url", "input_image", "document", "input_file"}
	return slices.Contains(types, as[piece](v).Type)
}

// toolsOf returns the functions in a list of tools. It leaves out those that a
// provider runs itself, such as web search, which no local engine has.
func toolsOf(tools value) (functions []Tool) {
	type declaration struct {
		Type, Name, Description        string
		Parameters                     value
		InputSchema                    value `json:"input_schema"`
		Function, FunctionDeclarations value
		SnakeDeclarations              value `json:"function_declarations"`
	}
	for _, entry := range list(tools) {
		outer := as[declaration](entry)
		for _, inner := range list(firstGiven(outer.Function, outer.FunctionDeclarations, outer.SnakeDeclarations, entry)) {
			d := as[declaration](inner)
			schema := firstGiven(d.Parameters, d.InputSchema)
			if d.Name == "" || schema == nil && d.Type != "" && d.Type != "function" {
				continue
			}
			tool := Tool{Type: "function"}
			tool.Function.Name, tool.Function.Description = d.Name, d.Description
			tool.Function.Parameters = firstGiven(unquoted(schema), value(`{"type":"object","properties":{}}`))
			functions = append(functions, tool)
		}
	}
	return functions
}
