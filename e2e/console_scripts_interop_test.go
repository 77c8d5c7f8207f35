//go:build unix && interop

package e2e

import "testing"

func TestSavedScriptsInChromium(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	site.desk(map[string][2]string{"nightly": {
		`return await api.shop.addNote(context)`,
		`allow: [shop.addNote], schedule: {cron: "0 3 29 2 *", timezone: Europe/Zurich}, hook: {secret: ` + webhookSecret + `}`,
	}})
	server, b := site.serve(), openConsole(t)
	b.signInAt(server.url + "/console/")

	b.step("an execution is saved with a condition on a proposed right", func(t *testing.T) {
		x := server.execute(`await api.shop.getOrder({id: 1}); await api.shop.refund({id: 1, amount: context.amount ?? 5})`)
		server.answer(expectPause(t, x, 1)[0], true)
		b.expect("custom.<b>pay</b>|shop.refund when args.amount <= 20", `await page.goto(%s); await byKeyboard("Save as a script")
			await page.getByLabel("Name", {exact: true}).fill("<b>pay</b>"); await page.getByRole("checkbox", {name: "shop.getOrder"}).uncheck()
			await page.getByLabel("Condition for shop.refund").fill("args.amount <= 20"); await audit("save")
			await press("Save"); await told("The script is saved."); await audit("scripts")
			return (await page.locator(".card").first().locator("code").allInnerTexts()).join("|")`, server.url+"/console/executions/"+x.ID)
	})

	b.step("it runs within that unasked", func(t *testing.T) {
		b.do(`await press("Run…"); await page.getByRole("textbox").fill('{"amount": 15}'); await audit("run")
			await press("Run"); await page.locator("#head").getByText("Succeeded").waitFor()
			await byKeyboard("Scripts"); await page.locator(".card").first().getByText("Succeeded").waitFor()`)
		site.shop.expectWrites(t, append(refunds(5, 1), refunds(15, 1)...))
		b.expect("1", `await byKeyboard("All runs"); await page.getByText("Every run of custom.").waitFor()
			return String(await page.locator(".execution").count())`)
	})

	b.step("a schedule is suspended and resumed, and a script removed", func(*testing.T) {
		b.do(`await byKeyboard("Scripts"); await page.getByText("Next run").waitFor()
			await press("Suspend"); await told("Suspended."); await page.getByText("Next run").waitFor({state: "detached"})
			await press("Resume"); await page.getByText("Next run").waitFor()
			await press("Remove…"); await press("Remove"); await told("The script is removed.")`)
		b.expect("1", `return String(await page.locator(".card").count())`)
	})
}
