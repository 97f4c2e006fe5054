//! The engine's own settings, and the choice of transports that they make.

use sendi_btl::settings::{BadSetting, Range, Setting, Settings};
use sendi_btl::{Component, Job, LatencyClass, Setup};
use sendi_pml::{Config, Immediate, Transport};

use crate::Error;

/// Chooses the transports.
pub const BTL: Setting = Setting {
    name: "SENDI_BTL",
    default: "",
    range: Range::Text("names of transports, separated by commas"),
    help: "The transports to use, beside `self`. By default, those that suit the job and work on the host.",
};

/// Says when send-immediate is tried.
pub const IMMEDIATE: Setting = Setting {
    name: "SENDI_IMMEDIATE",
    default: "early",
    range: Range::OneOf(&["early", "late", "off"]),
    help: "When a small send tries send-immediate: before a request is built, after, or never.",
};

const BUDGET: Setting = Setting {
    name: "SENDI_UNEXPECTED_BUDGET",
    default: "64M",
    range: Range::Number(0, 1 << 40),
    help: "The bytes of payload that a rank holds for receives not yet posted. More waits at its sender.",
};

pub const SHOW_ROUTES: Setting = Setting {
    name: "SENDI_SHOW_ROUTES",
    default: "off",
    range: Range::OneOf(&["on", "off"]),
    help: "Whether each rank prints its sendi, eager and bulk lists for every peer at start-up.",
};

/// Every setting of the engine and of `components`, once each.
pub fn settings(components: &[Component]) -> Vec<Setting> {
    let mut all = vec![BTL, IMMEDIATE, BUDGET, SHOW_ROUTES, crate::diagnosis::log::LOG];
    for setting in components.iter().flat_map(|component| component.settings) {
        if !all.contains(setting) {
            all.push(*setting);
        }
    }
    all
}

pub fn config(settings: &Settings, job: &Job) -> Config {
    let immediate = match settings.text(&IMMEDIATE) {
        Some("late") => Immediate::Late,
        Some("off") => Immediate::Off,
        _ => Immediate::Early,
    };
    let budget = settings.number(&BUDGET).expect("has a default") as usize;
    // Starting just below the wrap has every job cross it, so that no fault can hide there.
    Config { size: job.size(), immediate, budget, first_sequence: sendi_pml::SEQUENCE_SPAN - 100 }
}

/// Opens the chosen transports. One that was not asked for by name may turn out to be unusable.
pub fn open(
    components: &[Component],
    settings: &Settings,
    setup_for: impl Fn(&Component) -> Setup,
) -> Result<Vec<Transport>, Error> {
    let named =
        settings.text(&BTL).map(|list| named_in(list, components)).transpose().map_err(Error::failed)?;
    let mut transports = Vec::new();
    for component in components {
        let setup = setup_for(component);
        let wanted = named.as_ref().map_or_else(
            || (component.by_default)(&setup.job),
            |named| {
                named.contains(&component.name)
                    || component.class == LatencyClass::Process && (component.by_default)(&setup.job)
            },
        );
        match wanted.then(|| (component.open)(&setup)) {
            None => tracing::debug!(btl = component.name, "not chosen"),
            Some(Ok(btl)) => {
                tracing::info!(btl = component.name, "opened");
                transports.push(Transport::new(component.name, component.class, btl));
            }
            Some(Err(sendi_btl::Error::Unusable(why))) if named.is_none() => {
                tracing::info!(btl = component.name, why, "unusable");
            }
            Some(Err(error)) => {
                return Err(Error::failed(format!("the {} transport: {error}", component.name)));
            }
        }
    }
    Ok(transports)
}

fn named_in(list: &str, components: &[Component]) -> Result<Vec<&'static str>, BadSetting> {
    let known = || components.iter().map(|component| component.name);
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    let find = |name: &str| {
        known().find(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = known().collect::<Vec<_>>().join(", ");
            BadSetting(format!(
                "{}={list:?} names {name:?}, which is no transport: choose among {known}",
                BTL.name
            ))
        })
    };
    names.map(find).collect()
}
