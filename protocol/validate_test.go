package protocol

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestValidateNamesEveryProblem(t *testing.T) {
	config := ExecutionConfig{
		Code: " \n", Timeout: -1, Wait: new(int64(-1)), Context: []byte("[]"), ResumeFromState: &ResumeState{},
		Tools:     []ToolDefinition{{Name: "a"}, {Name: "a", Namespace: "client"}, {Namespace: "x.y", Metadata: ToolMetadata{OperationType: "Read"}}},
		ToolRules: &ToolRules{BlockSensitivityLevels: []SensitivityLevel{"secret"}},
	}
	err := config.Validate()
	for _, want := range []string{
		"code is required", "timeout", "wait", "context", "resumeFromState.executionId", `tools[1] repeats the name "client.a"`,
		"tools[2].name", "tools[2].namespace", `operationType is "Read"`, `is "secret"`,
	} {
		if CodeOf(err) != CodeInvalidParams || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to mention %s", err, want)
		}
	}
	if err := (&ExecutionConfig{Code: "return 1"}).Validate(); err != nil {
		t.Error(err)
	}
	if err := (&ExecutionConfig{Code: strings.Repeat("1", MaxSourceBytes+1)}).Validate(); CodeOf(err) != CodeTooLarge {
		t.Errorf("a long script: %v", err)
	}
}

func TestAnswerErrorsTakeTheUsualForms(t *testing.T) {
	for text, code := range map[string]Code{`"no"`: "", `{"message":"no","code":-32000}`: "", `{"message":"no","code":"BUSY"}`: CodeBusy} {
		var got AnswerError
		if err := json.Unmarshal([]byte(text), &got); err != nil || got.Message != "no" || got.Code != code {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
}

func FuzzCheckValueCountsOnlyRealNesting(f *testing.F) {
	f.Add(`[[{"\"[`, MaxDepth)
	f.Add(`\`, MaxDepth+1)
	f.Fuzz(func(t *testing.T, text string, depth int) {
		depth = max(depth%(2*MaxDepth), 1)
		quoted, _ := json.Marshal(text)
		value := "[" + string(quoted) + "," + strings.Repeat("[", depth-1) + string(quoted) + strings.Repeat("]", depth)
		if err := CheckValue("it", []byte(value)); (err != nil) != (depth > MaxDepth) {
			t.Errorf("depth %d with %q: %v", depth, text, err)
		}
	})
}
